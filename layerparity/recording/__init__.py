"""A model's answers, stored so that a port can be checked with no model at hand."""
