"""What accounts tell the apps above them. A receiver refuses by raising a `Refusal`."""

from django.dispatch import Signal

# With `actor`, `account` and `sponsor`: an account is new, or is of another kind now.
account_enrolled = Signal()
# With `account`: it is about to be saved as active.
account_activating = Signal()
# With `names`: a form has named these repositories.
repositories_named = Signal()
