from django.db import migrations

# A role belongs to the whole server, so it may be there already, and it is never dropped.
CREATE_ROLE = """
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'factoryops_work') THEN
        CREATE ROLE factoryops_work NOLOGIN;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE 'Have a database administrator run: CREATE ROLE factoryops_work NOLOGIN';
END $$
"""
GRANTS = """
GRANT SELECT, INSERT ON workitems_intent, workitems_lease, workitems_callback TO factoryops_work;
GRANT UPDATE (ended_at) ON workitems_intent TO factoryops_work;
GRANT UPDATE (expires_at, ended_at, ending, branch, commit, callback_head)
    ON workitems_lease TO factoryops_work;
"""


class Migration(migrations.Migration):
    dependencies = [("workitems", "0001_initial")]

    operations = [migrations.RunSQL([CREATE_ROLE, GRANTS], migrations.RunSQL.noop)]
