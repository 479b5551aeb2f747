from django.db import migrations, models

# An account that cannot log in had no use for a role, so it gets that of its strongest token.
# One whose role an administrator has changed keeps it.
RAISE_ROLES = """
    WITH roles(names) AS (VALUES (ARRAY['viewer', 'agent', 'dispatcher', 'admin']::varchar[]))
    UPDATE accounts_user account SET role = names[GREATEST(
        array_position(names, role),
        (SELECT max(array_position(names, token.role)) FROM accounts_token token
            WHERE user_id = account.id AND revoked_at IS NULL AND expires_at > now())
    )]
    FROM roles
    WHERE NOT is_staff AND NOT EXISTS (
        SELECT FROM accounts_event WHERE subject = 'account:' || username
            AND (data -> 'after' ? 'role' OR data -> 'changes' @> '[{"changed": {"fields": ["Role"]}}]')
    )
"""


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_runs_and_notices")]

    operations = [
        migrations.AlterField(
            model_name="user",
            name="role",
            field=models.CharField(
                choices=[
                    ("viewer", "Viewer"),
                    ("agent", "Agent"),
                    ("dispatcher", "Dispatcher"),
                    ("admin", "Admin"),
                ],
                default="viewer",
                help_text="The most that this account may do, on these pages or with any token.",
                max_length=10,
            ),
        ),
        migrations.RunSQL(RAISE_ROLES, migrations.RunSQL.noop),
    ]
