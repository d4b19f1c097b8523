from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0004_journals")]

    operations = [
        # A title from before may be a user's own, so no model is to replace it.
        migrations.AddField("conversation", "titled", models.BooleanField(default=True)),
        migrations.AlterField("conversation", "titled", models.BooleanField(default=False)),
        migrations.AddField("session", "comment", models.TextField(blank=True)),
        migrations.AddField(
            "session",
            "rating",
            models.CharField(blank=True, choices=[("up", "up"), ("down", "down")], max_length=4),
        ),
        migrations.AddIndex(
            "session",
            models.Index(
                condition=models.Q(("rating__gt", "")),
                fields=["rating", "-created_at"],
                name="unbroken_session_rated",
            ),
        ),
    ]
