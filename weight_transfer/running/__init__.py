"""Running a model of any framework on NumPy arrays, and judging whether two of them agree.

This lives here, below `layerparity`, because `transfer` checks its own work with it.
"""
