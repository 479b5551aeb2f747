from accounts.admin import accounts, events, tokens

__all__ = ["accounts", "events", "tokens"]
