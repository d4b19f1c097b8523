"""System checks. They run before most commands, so they send nothing and import little."""

from django.core import checks

from . import assistants, project, setting

TAG = "unbroken"
SLOW_TAG = "unbroken.slow"


def register() -> None:
    for check in (
        setting.check,
        assistants.check,
        project.check_database,
        project.check_channel_layer,
        project.check_serving,
    ):
        checks.register(check, TAG)
    checks.register(setting.check_slow_imports, TAG, SLOW_TAG, deploy=True)
