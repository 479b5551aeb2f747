"""`work loop`: claim items, run an agent's command on each, and see its work landed."""
