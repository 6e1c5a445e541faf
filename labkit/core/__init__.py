"""Tensors, parameters, cells, initializers and gradients."""
