"""Running, storing and resuming experiments."""
