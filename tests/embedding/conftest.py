import os

import pytest

from tests.support.manual import files
from tests.support.site import NO_LIMITS, ROOT

from . import installs, manual

ACTING = "tests.embedding.hosted.producers.answer"


@pytest.fixture(scope="session")
def build_host(build_site, model):
    """Builds the bundled project with the manual's examples and the code of `hosted` in it."""

    def build(database="sqlite", **settings):
        examples = files("python-api.md")
        exec(examples["settings.py"], documented := {})
        models = documented["UNBROKEN"]["MODELS"] | {
            "acting": {"PRODUCER": ACTING},
            "repeatable": {"PRODUCER": ACTING, "IDEMPOTENT": True},
            "agent": {"PRODUCER": "tests.embedding.hosted.from_agent.answer"},
            "graph": {"PRODUCER": "tests.embedding.hosted.from_graph.answer"},
            "demo": {},
        }
        site = build_site(database, **model.settings | NO_LIMITS | {"MODELS": models} | settings)
        for name, text in examples.items():
            manual.write(site.folder, name, text)
        site.env |= {
            "DJANGO_SETTINGS_MODULE": "tests.embedding.hosted.settings",
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(site.folder)]),
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "unused",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "LANGSMITH_TRACING": "false",
            "LANGCHAIN_TRACING_V2": "false",
        }
        return site

    return build


@pytest.fixture
def user(db, django_user_model):
    return django_user_model.objects.create(username="alice")


@pytest.fixture(scope="session", params=[installs.from_wheel, installs.from_git])
def installed(request, tmp_path_factory):
    """The folder of programs of a clean installation."""
    return request.param(tmp_path_factory.mktemp("installed"))
