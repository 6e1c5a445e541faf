"""The operators of layers and losses."""
