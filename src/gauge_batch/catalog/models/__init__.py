"""From a name or a config.json to an architecture, and from that to the flat numbers that formulas read."""
