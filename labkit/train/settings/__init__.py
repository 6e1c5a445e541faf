"""Reading how a model is set up, so that a change to it is noticed."""
