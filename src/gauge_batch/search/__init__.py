"""Scenarios to options: layouts, counts and pruning. It never sees a price, so a new quote needs no new search."""
