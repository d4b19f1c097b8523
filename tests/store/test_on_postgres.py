"""A process has one database, so PostgreSQL gets this folder's tests in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.site import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]  # each is a whole run of tests


DRIVERS = {
    "psycopg": [],
    "psycopg2": ["--ds", "tests.store.psycopg2_settings", "-k", "not test_a_query_that_was_given_up_on"],
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_storage_tests_pass_on_postgres(postgres, driver):
    # With --reuse-db, since the store's threads keep their connections, and the server is thrown away.
    arguments = [Path(__file__).parent, "--ignore", __file__, "--reuse-db", "-q", "-p", "no:cacheprovider"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *DRIVERS[driver], *arguments],
        env=env | {"TEST_DATABASE_URL": postgres.url(f"store_{driver}")},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout
