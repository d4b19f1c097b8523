"""Fill the new columns, and take every session away from the workers of the previous release.

Those workers cannot read the new tables, and without their rows they can write to no log.
"""

from typing import Any

from django.db import migrations


def mark_guests(apps: Any, schema_editor: Any) -> None:
    for name in ("Conversation", "Session", "UsageRecord"):
        rows = apps.get_model("sessions_app", name).objects.using(schema_editor.connection.alias)
        rows.filter(owner=None).update(guest=True)


def free_sessions(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    workers = apps.get_model("sessions_app", "Worker").objects.using(database)
    list(workers.select_for_update())  # waits for their commits
    sessions = apps.get_model("sessions_app", "Session").objects.using(database)
    sessions.filter(worker__isnull=False).update(worker=None, free=True)
    workers.delete()


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0002_assistants")]

    operations = [migrations.RunPython(mark_guests), migrations.RunPython(free_sessions)]
