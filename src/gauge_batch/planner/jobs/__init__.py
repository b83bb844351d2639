"""What the jobs of a sheet come to together."""
