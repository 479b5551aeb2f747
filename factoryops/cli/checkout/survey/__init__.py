"""`survey`: what integration has cost, by the repository's history."""
