"""Plain functions on torch tensors, with MindSpore's meaning."""
