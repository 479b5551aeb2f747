from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def give_each_target_a_queue(apps: Any, editor: Any) -> None:
    queues = apps.get_model("queues", "Queue").objects.using(editor.connection.alias)
    targets = apps.get_model("registry", "Target").objects.using(editor.connection.alias)
    for target in targets.filter(queue=None):
        queues.create(target=target)


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0015_reservations_wait_in_line"),
    ]

    operations = [
        migrations.CreateModel(
            name="Examination",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("asked_at", models.DateTimeField()),
                ("activity", models.TextField(blank=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("checks", models.JSONField(default=list)),
                (
                    "queue",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="examination",
                        to="queues.queue",
                    ),
                ),
            ],
        ),
        migrations.RunPython(give_each_target_a_queue, migrations.RunPython.noop),
    ]
