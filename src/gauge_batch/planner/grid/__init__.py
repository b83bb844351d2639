"""What runs the rows without demand: GPU types and counts, as a ladder."""
