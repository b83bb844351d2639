"""The time of one step, and how sure it is."""
