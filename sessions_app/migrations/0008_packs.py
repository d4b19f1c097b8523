from typing import Any

from django.db import migrations, models


def _part_of(model: str) -> Any:
    return models.ForeignKey(f"sessions_app.{model}", models.CASCADE, db_index=False, related_name="+")


def _packs(name: str) -> migrations.CreateModel:
    key = models.CompositePrimaryKey("session_id", "number", blank=True, editable=False, serialize=False)
    return migrations.CreateModel(
        name=name,
        fields=[
            ("pk", key),
            ("session", _part_of("session")),
            ("number", models.PositiveIntegerField()),
            ("length", models.PositiveIntegerField()),
            ("uses_fold", models.BooleanField()),
            ("data", models.BinaryField()),
        ],
        options={"abstract": False, "default_permissions": ()},
    )


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0007_token_form_key")]

    operations = [
        _packs("EventPack"),
        _packs("JournalPack"),
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("conversation", _part_of("conversation")),
                ("number", models.PositiveIntegerField()),
                ("piece", models.PositiveIntegerField()),
                ("labels", models.TextField()),
                ("words", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("conversation", "number", "piece"), name="unbroken_entry_once"
                    )
                ],
            },
        ),
        migrations.AddField("session", "packed", models.BooleanField(db_default=False, default=False)),
        migrations.AddIndex(
            "session",
            models.Index(
                condition=models.Q(("ended_at__isnull", False), ("packed", False)),
                fields=["ended_at"],
                name="unbroken_session_unpacked",
            ),
        ),
    ]
