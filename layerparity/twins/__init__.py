"""The built-in twins: loading, converting and exporting them, and their properties."""
