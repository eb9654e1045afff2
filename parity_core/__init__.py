"""Runs, records and compares any model. It needs only NumPy and the model's own framework."""
