"""Taking, blocking and replacing gradients."""
