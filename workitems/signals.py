"""What work items tell the queue, inside the transaction. It refuses by raising a `Refusal`."""

from django.dispatch import Signal

# With `repository_id`, before any item is locked: the queue's locks always come first.
items_changing = Signal()
# With `actor`, `item_id` and `is_revised`: its live entry must end.
item_withdrawn = Signal()
