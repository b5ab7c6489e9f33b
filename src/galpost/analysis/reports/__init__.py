"""The pages that `evaluate` and `compare` write."""
