from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0006_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="form_key",
            field=models.UUIDField(editable=False, null=True, unique=True),
        ),
    ]
