"""Home of `labkit.common.initializer`, at its MindSpore path."""
