import uuid

import pytest

from tests.runs.conftest import crash, install, user  # noqa: F401
from tests.support.site import NO_LIMITS


@pytest.fixture
def site(settings, user, model):  # noqa: F811
    """Settings for sessions in the test's own process. Each call gives a model of which nothing is known."""

    def set_up(entry=None, **options):
        name = f"model {uuid.uuid4()}"
        models = {name: {"BASE_URL": model.url, **(entry or {})}}
        settings.UNBROKEN = {**NO_LIMITS, "MODELS": models, **options}

    set_up()
    return set_up
