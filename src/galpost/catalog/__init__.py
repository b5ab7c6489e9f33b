"""From posteriors to columns and files, and back."""
