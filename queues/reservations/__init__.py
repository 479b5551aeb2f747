"""Numbers handed out early, and exclusive holds. They change under their queue's lock."""
