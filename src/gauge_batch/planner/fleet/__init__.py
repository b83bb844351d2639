"""What to acquire for the jobs: ways to run them, offers that host those, and a solver that chooses."""
