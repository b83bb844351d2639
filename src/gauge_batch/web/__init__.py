"""A thin front end on the same planner: one scenario in the browser, and a JSON API."""
