"""The routes for tokens, events and subscriptions."""
