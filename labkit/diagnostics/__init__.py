"""Evidence from inside a network, and the rules that read it."""
