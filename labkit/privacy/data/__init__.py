"""Members and non-members as numbered rows."""
