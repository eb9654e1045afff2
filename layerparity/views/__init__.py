"""A report as text for the terminal, and as a web page."""
