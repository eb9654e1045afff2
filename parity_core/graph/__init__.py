"""A recorded run, the alignment of two runs, and patches."""
