"""The lower bounds in pyproject.toml are true: each dependency's own tests pass at its bound."""

import pytest

from tests.support.site import ROOT

from . import installs

TEST_TOOLS = "httpx hypothesis playwright psutil pytest-asyncio pytest-django pytest-timeout trustme uvicorn"
TESTS = [
    "tests/core/test_answers.py",
    "tests/models/test_connections.py",
    "tests/models/test_pydantic_ai.py",
    "tests/resilience/test_hints.py",
    "tests/resilience/test_poolers.py",
    "tests/resilience/test_readers.py",
    "tests/tools/test_mcp.py",
]


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_lowest_versions_work_with_every_extra(tmp_path):
    programs = installs.with_extras_at_lowest(tmp_path, *TEST_TOOLS.split())
    env = {name: value for name, value in installs.CLEAN_ENV.items() if not name.startswith("PYTEST_")}
    options = ["-q", "-m", "not slow", "-p", "no:cacheprovider"]
    installs.run(programs / "python", "-m", "pytest", *options, *TESTS, cwd=ROOT, env=env)
