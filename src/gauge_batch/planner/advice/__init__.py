"""Fixes for what does not run, and what-ifs for what does. Each is a changed scenario, searched again."""
