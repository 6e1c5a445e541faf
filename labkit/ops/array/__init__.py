"""Making tensors, and rearranging, picking and writing their elements."""
