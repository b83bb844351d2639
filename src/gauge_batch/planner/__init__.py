"""Candidates, verdicts, sizing, cost, rank and advice. `planning.make_plan` returns one `Plan`."""
