"""Which cases to try, trying them, and the smallest one that fails."""
