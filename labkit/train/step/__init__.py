"""One training step: the loss, its gradients, their transforms and the update."""
