"""The verbs that run a job over an input."""
