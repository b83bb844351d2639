"""What the fullest device holds, and whether that fits."""
