"""Following a pass through a network, module by module and function by function."""
