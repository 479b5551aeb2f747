"""Commands that work in a git checkout, with no server. They run the same engine as the queue."""
