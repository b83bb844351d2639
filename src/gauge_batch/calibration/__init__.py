"""Measured runs to scores and constants."""
