"""Written plans: reading them back, and the difference between two."""
