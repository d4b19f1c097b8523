"""The lower bounds in pyproject.toml are true, because they are the releases that all tests run on."""

import re
import tomllib
from importlib.metadata import version
from itertools import chain

from tests.support.site import ROOT


def test_each_lower_bound_is_the_feature_release_that_is_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
        name, bound = re.match(r"([\w-]+).*?>=([\d.]+)", requirement).groups()
        assert version(name).split(".")[:2] == bound.split("."), requirement
