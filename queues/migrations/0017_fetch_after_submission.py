from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0016_examinations"),
    ]

    operations = [
        migrations.AddField(
            model_name="entry",
            name="is_fetched",
            field=models.BooleanField(db_default=True, default=True),
        ),
    ]
