"""The two sweeps. What they decide (`rot`, `decay`) is apart from what they do about it."""
