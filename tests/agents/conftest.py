from tests.runs.conftest import install, user  # noqa: F401
