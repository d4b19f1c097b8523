import pytest

from tests.support.site import Site


@pytest.mark.processes
def test_a_user_model_of_the_hosts_own(tmp_path):
    site = Site(tmp_path, env={"DJANGO_SETTINGS_MODULE": "tests.operations.host.settings"})
    assert site.python("-m", "tests.operations.host.tour").stdout == "toured\n"
