"""From steps to latency, with many requests in flight."""
