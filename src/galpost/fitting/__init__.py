"""Light-profile fitting."""
