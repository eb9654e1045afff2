"""Checking a user's own pair: its cases, one run of it, and the search for a failing run."""
