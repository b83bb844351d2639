"""Prices and decisions. `plan.make_plan` returns the one `Plan` that holds every conclusion."""
