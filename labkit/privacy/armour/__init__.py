"""MindArmour's API, over labkit's audit and private training."""
