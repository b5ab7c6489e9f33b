"""Types and definitions that every other package shares."""
