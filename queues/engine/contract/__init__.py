"""Hold a change to its contract. The queue and `work check-diff` run this same code."""
