"""Make the database ready: migrate it, grant the application its rights, add an administrator."""

import os
import secrets
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import connection, connections, transaction
from django.db.migrations.loader import MigrationLoader

from accounts import audit, clock, grants, signals, tokens
from accounts.actors import SERVICE
from accounts.models import Role, User
from factoryops import broker_tls
from factoryops.celery import app
from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.local import backups
from queues.models import Pulse
from queues.services import retries
from registry.advisory_locks import session_lock
from workitems import grants as work_grants

_OWN_APPS = ("accounts", "queues", "registry", "workitems")
_LOCAL_TOKEN_DAYS = 365
_LOCK_CLASS = 7302
_RENEWED_WITH = timedelta(days=180)


class Command(BaseCommand):
    help = __doc__
    requires_system_checks: Any = []

    def handle(self, *arguments: Any, **options: Any) -> None:
        try:
            with app.connection_for_write() as broker:
                broker_tls.require_trusted(broker, settings.FACTORYOPS_BROKER_CA_FILE)
        except CannotRun as error:
            raise CommandError(f"{error} {error.hint}") from None
        # Machines that start together take turns.
        with session_lock(_LOCK_CLASS, 0, wait=True):
            self._prepare()

    def _prepare(self) -> None:
        has_owner = "owner" in settings.DATABASES
        owner = "owner" if has_owner else "default"
        home = Home(settings.FACTORYOPS_HOME)
        self._migrate(home, owner)
        with connection.cursor() as cursor:
            cursor.execute("SELECT current_user")
            (role,) = cursor.fetchone()
        if has_owner:
            grants.grant_to(role, owner_alias=owner)
        work_grants.grant_to(role, owner_alias=owner)
        work_grants.require_membership()
        if grants.can_rewrite_audit_trail():
            self.stdout.write(
                "The application's database role could rewrite the audit trail. To prevent that, "
                "run migrations as another role, with FACTORYOPS_MIGRATION_DATABASE_URL."
            )
        is_shared = settings.FACTORYOPS_BROKER_URL and os.environ.get("FACTORYOPS_DATABASE_URL")
        if is_shared and not os.environ.get("FACTORYOPS_SECRET_KEY"):
            self.stdout.write(
                "If other machines share this database, give all of them the same "
                "FACTORYOPS_SECRET_KEY. Otherwise they cannot read each other's credentials."
            )
        # They would vouch for workers that are gone.
        Pulse.objects.all().delete()
        retries.wake_all()
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _keep_local_token(home, _administrator(home))

    def _migrate(self, home: Home, alias: str) -> None:
        loader = MigrationLoader(connections[alias])
        applied, known = set(loader.applied_migrations), set(loader.graph.nodes)
        if later := sorted(key for key in applied - known if key[0] in _OWN_APPS):
            raise CommandError(
                f"A later FactoryOps has migrated it, to {'.'.join(later[-1])}. Install that "
                f"version, or restore a backup from before it, as in {home.path / 'backups'}."
            )
        if applied and known - applied and not os.environ.get("FACTORYOPS_DATABASE_URL"):
            file = backups.write_before_upgrade(home, schema=str(sorted(applied)))
            self.stdout.write(f"Backed up to {file}, to migrate.")
        call_command("migrate", database=alias, verbosity=0)
        backups.forget_old(home)


@transaction.atomic
def _administrator(home: Home) -> User:
    """An installation with none that is active gets a new one, so that nobody is locked out."""
    active = User.objects.filter(is_active=True, is_staff=True).order_by("pk")
    if found := (active.filter(role=Role.ADMIN) | active.filter(is_superuser=True)).first():
        return found
    is_taken = User.objects.filter(username="admin").exists()
    name = f"admin-{secrets.token_hex(2)}" if is_taken else "admin"
    password = secrets.token_urlsafe(15)
    user = User.objects.create_superuser(name, password=password, role=Role.ADMIN)
    audit.record(SERVICE, "account.created", f"account:{name}", kind=user.kind, role=user.role)
    signals.account_enrolled.send(None, actor=SERVICE, account=user, sponsor=None)
    home.secrets.update(admin_name=name, admin_password=password, admin_password_shown=False)
    return user


def _keep_local_token(home: Home, administrator: User) -> None:
    """The token with which commands on this machine act."""
    try:
        old = tokens.authenticate(home.secrets.read().get("admin_token", ""))
        if old.role_now == Role.ADMIN and old.expires_at - clock.now() > _RENEWED_WITH:
            return
        tokens.revoke_token(SERVICE, old.pk)
    except tokens.BadToken:
        pass
    name = administrator.username
    _token, secret = tokens.create_token(
        SERVICE, name=name, role=Role.ADMIN, days=_LOCAL_TOKEN_DAYS
    )
    home.secrets.update(admin_token=secret)
