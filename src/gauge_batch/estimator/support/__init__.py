"""What starts where, and the verdict with its reason."""
