"""Writing files and folders without losing any."""
