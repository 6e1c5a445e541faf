"""MindRecord, MindSpore's files of rows."""
