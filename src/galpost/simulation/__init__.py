"""From recipes to scenes with known truth."""
