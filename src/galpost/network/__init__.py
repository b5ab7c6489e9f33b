"""The neural posterior estimator and its training."""
