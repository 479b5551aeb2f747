import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workitems", "0002_work_role"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="lease",
            name="earlier_commits",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=64), db_default=[], size=None
            ),
        ),
        migrations.AddField(
            model_name="workitem",
            name="kept_for",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="workitem",
            name="kept_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.RunSQL(
            "GRANT UPDATE (earlier_commits) ON workitems_lease TO factoryops_work",
            migrations.RunSQL.noop,
        ),
    ]
