import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        # First, because every commit of a running worker locks this table first. From here on, no worker
        # of the previous release can register.
        migrations.AddField(
            model_name="worker", name="has_lifeline", field=models.BooleanField(default=False)
        ),
        migrations.CreateModel(
            name="JournalRecord",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "session_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="journal",
                        to="sessions_app.session",
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("data", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RemoveConstraint(
            model_name="conversation",
            name="unbroken_client_key_once",
        ),
        migrations.RemoveConstraint(
            model_name="session",
            name="unbroken_one_live_session",
        ),
        migrations.RemoveIndex(
            model_name="session",
            name="unbroken_session_pending",
        ),
        migrations.RenameField(
            model_name="session",
            old_name="pending",
            new_name="free",
        ),
        migrations.AddField(
            model_name="conversation",
            name="assistant",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="conversation",
            name="background",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="conversation",
            name="data",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="conversation",
            name="guest",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="conversation",
            name="scope",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="conversation",
            name="subject_id",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="conversation",
            name="subject_type",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="decision",
            name="decided_by",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="decision",
            name="value",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="session",
            name="assistant",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="session",
            name="background",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="decided",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="guest",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="stopped_by",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="session",
            name="taken_back",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="usagerecord",
            name="assistant",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="usagerecord",
            name="background",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="usagerecord",
            name="guest",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="usagerecord",
            name="scope",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AlterField(
            model_name="session",
            name="phase",
            field=models.CharField(
                choices=[
                    ("queued", "queued"),
                    ("streaming", "streaming"),
                    ("waiting", "waiting"),
                    ("cancelling", "cancelling"),
                    ("completed", "completed"),
                    ("cancelled", "cancelled"),
                    ("failed", "failed"),
                ],
                default="streaming",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="usagerecord",
            name="phase",
            field=models.CharField(
                choices=[
                    ("queued", "queued"),
                    ("streaming", "streaming"),
                    ("waiting", "waiting"),
                    ("cancelling", "cancelling"),
                    ("completed", "completed"),
                    ("cancelled", "cancelled"),
                    ("failed", "failed"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["scope", "assistant", "-updated_at"], name="unbroken_conversation_scope"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("subject_type__gt", "")),
                fields=["subject_type", "subject_id"],
                name="unbroken_conversation_subject",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("type", "tool_approval")),
                fields=["session"],
                name="unbroken_event_approval",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", True)),
                fields=["conversation", "number"],
                name="unbroken_session_next",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("free", True)),
                fields=["background", "phase", "created_at"],
                name="unbroken_session_free",
            ),
        ),
        migrations.AddIndex(
            model_name="usagerecord",
            index=models.Index(fields=["scope", "started_at"], name="unbroken_usage_scope"),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=models.UniqueConstraint(
                condition=models.Q(("client_key__gt", "")),
                fields=("client_key", "owner", "scope"),
                name="unbroken_client_key_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                condition=models.Q(("phase__in", ["streaming", "waiting"])),
                fields=("conversation",),
                name="unbroken_one_running_session",
            ),
        ),
        migrations.CreateModel(
            name="DeletedUser",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="GuestSession",
            fields=[
                ("session_id", models.UUIDField(primary_key=True, serialize=False)),
                ("browser", models.CharField(db_index=True, max_length=32)),
                ("network", models.CharField(db_index=True, max_length=32)),
                ("started_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="openstream",
            name="browser",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="openstream",
            name="guest_feed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="openstream",
            name="network",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="session",
            name="pruning",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="session",
            name="owner",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="usagerecord",
            name="owner",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("pruning", True)), fields=["id"], name="unbroken_session_pruning"
            ),
        ),
        migrations.AddField(
            model_name="deleteduser",
            name="owner",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        # SQLite reads through a row from its start, so the wide columns must stay last. This moves them in
        # Django's picture of the table, from which the next operation builds SQLite's anew.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                operation
                for name in ("prompt", "text", "answer", "notes")
                for operation in (
                    migrations.RemoveField("session", name),
                    migrations.AddField("session", name, models.TextField(blank=name != "prompt")),
                )
            ]
        ),
        migrations.AddField(
            model_name="session",
            name="request",
            field=models.TextField(blank=True),
        ),
    ]
