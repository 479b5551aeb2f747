from itertools import count
from typing import Any

from django.db import migrations
from django.db.models import Q


def enrol_accounts(apps: Any, schema_editor: Any) -> None:
    """Exempt, so that no token stops working because it was used too seldom before an upgrade."""
    database = schema_editor.connection.alias
    accounts = apps.get_model("accounts", "User").objects.using(database).order_by("pk")
    maintainers = apps.get_model("registry", "Maintainer").objects.using(database)
    events = apps.get_model("accounts", "Event").objects.using(database)
    taken: set[str] = set()
    for account in accounts:
        name = account.username
        choices = (name if number == 1 else f"{name}-{number}" for number in count(1))
        handle = next(choice for choice in choices if choice.lower() not in taken)
        taken.add(handle.lower())
        terms = {"kind": account.kind, "is_exempt": account.kind == "agent"}
        maintainers.create(handle=handle, account=account, **terms)
        events.create(
            actor="(factoryops)",
            action="maintainer.added",
            subject=f"maintainer:{handle}",
            data={"after": terms, "reason": "The account is older than the registry."},
        )
    is_administrator = Q(account__role="admin") | Q(account__is_superuser=True)
    administrators = maintainers.filter(is_administrator, kind="person", account__is_active=True)
    maintainers.filter(kind="agent").update(sponsor=administrators.order_by("pk").first())


class Migration(migrations.Migration):
    dependencies = [("registry", "0002_ownership")]

    operations = [migrations.RunPython(enrol_accounts, migrations.RunPython.noop)]
