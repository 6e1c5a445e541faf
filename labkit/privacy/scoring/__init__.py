"""From what models say about rows to membership scores, and how well those work."""
