"""Private and obsolete names that MindSpore's programs import, and labkit does not export."""
