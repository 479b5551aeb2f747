"""The soak run: authors keep real stacks busy, faults strike, and the records are then judged."""
