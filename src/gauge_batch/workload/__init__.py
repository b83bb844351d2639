"""Scenarios with their defaults filled, bound to the formulas, ready to be evaluated on any placement."""
