from tests.runs.conftest import crash, install, user  # noqa: F401
