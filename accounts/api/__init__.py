"""The plumbing that every app's API shares, and the routes for tokens and events."""
