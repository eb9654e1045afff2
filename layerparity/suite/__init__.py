"""The properties that the built-in twins must have. The tests and the command both run these."""
