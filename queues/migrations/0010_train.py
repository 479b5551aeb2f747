import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0009_claims_outcomes_and_verifications"),
        ("workitems", "0003_kept_for_author"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="entry",
            name="one_landing_at_a_time",
        ),
        migrations.RenameField(
            model_name="candidate",
            old_name="tested_sha",
            new_name="original_sha",
        ),
        migrations.AddField(
            model_name="candidate",
            name="is_proven",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="candidate",
            name="train_place",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="entry",
            name="borrowed_lanes",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="lands_with",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="queues.entry",
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="last_verification",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="queues.verification",
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="reverts",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reverted_by",
                to="queues.entry",
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="scopes",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="left_train_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="queue",
            name="sound_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="queue",
            name="batch",
            field=models.PositiveSmallIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="queue",
            name="carried",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="queue",
            name="carries_untested",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="queue",
            name="passed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="queue",
            name="shrinkage",
            field=models.PositiveSmallIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="queue",
            name="target_due_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="queue",
            name="target_problem",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="verification",
            name="batch",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="verification",
            name="bisects",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="queues.verification",
            ),
        ),
        migrations.AddField(
            model_name="verification",
            name="failure",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="verification",
            name="fingerprints",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="verification",
            name="queue",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="verifications",
                to="queues.queue",
            ),
        ),
        migrations.AddField(
            model_name="verification",
            name="stands_on",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), db_default=[], default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="verification",
            name="started_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.UniqueConstraint(
                condition=models.Q(("lands_with", None), ("state", "landing")),
                fields=("queue",),
                name="one_push_at_a_time",
            ),
        ),
        # Each queue reads its config again, for the keys that are new.
        migrations.RunSQL('UPDATE queues_queue SET "window" = NULL', migrations.RunSQL.noop),
    ]
