"""What several ranks add to the one step and the one loop."""
