"""Options with their prices, in order, and each scenario's answer."""
