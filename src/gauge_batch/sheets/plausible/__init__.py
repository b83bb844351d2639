"""Figures that can be read, but look as if they were meant in another unit or sense. They get a warning."""
