"""What the registry tells the apps above it, inside the transaction.

A receiver refuses by raising a `Refusal`.
"""

from django.dispatch import Signal

# With `account_id`, before the registry is locked: the queues' locks always come first.
account_retiring = Signal()
# With `actor`, `account_id` and `why`: its leases, reservations and entries must end.
account_retired = Signal()
# With `actor`, `repository` and `name`.
secret_set = Signal()
# With `actor` and `repository`.
forge_disconnected = Signal()
