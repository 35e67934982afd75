from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("total", models.IntegerField()),
                ("paid", models.BooleanField(default=False)),
            ],
            options={"db_table": "orders"},
        ),
        # Django records unmanaged models too, but makes no tables for them.
        migrations.CreateModel(
            name="OutboxEvent",
            fields=[("id", models.TextField(primary_key=True, serialize=False))],
            options={"db_table": "sealpost_outbox", "managed": False},
        ),
        migrations.CreateModel(
            name="InboxMessage",
            fields=[("position", models.IntegerField(primary_key=True, serialize=False))],
            options={"db_table": "sealpost_inbox", "managed": False},
        ),
    )
