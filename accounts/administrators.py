"""An installation keeps an administrator who can log in."""

from django.db import transaction
from django.db.models import Q

from accounts.errors import Conflict
from accounts.models import Role, User


@transaction.atomic
def require_another(account: User | None) -> None:
    """Call it in the transaction that takes the account's rights, so that two cannot both go."""
    is_admin = Q(role=Role.ADMIN) | Q(is_superuser=True)
    able = User.objects.filter(is_admin, is_active=True, is_staff=True).order_by("pk")
    if list(able.select_for_update(no_key=True)) == [account]:
        message = f"{account} is the only administrator who can log in."
        raise Conflict(message, "Make another one first.", code="last_administrator")
