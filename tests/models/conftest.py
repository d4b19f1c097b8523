import os

import pytest

from tests.support.site import NO_LIMITS
from tests.support.waiting import free_port

from .support import KEY, TOOLS

collect_ignore = [] if os.environ.get("LLAMA_CPP_URL") else ["test_live.py"]


@pytest.fixture(scope="package")
def server(build_site, model):
    here = {"BASE_URL": model.url}
    models = {
        "scripted": {**here, "API_KEY": KEY},
        "other": {
            **here,
            "MODEL": "vendor/other-2",
            "SYSTEM_PROMPT": "Be brief.",
            "PARAMS": {"temperature": 0.2, "stream_options": None, "tool_choice": "auto"},
            "HEADERS": {"X-Title": "Shop"},
            "TOOLS": [],
        },
        "small": {**here, "CONTEXT_TOKENS": 1000, "TOOLS": []},
        "picky": here,
        "snug": {**here, "TOOLS": []},
        "absent": {"BASE_URL": f"http://127.0.0.1:{free_port()}/v1", "API_KEY": KEY},
        "demo": {},
    }
    site = build_site(MODELS=models, TOOLS=TOOLS, GUESTS="on", MAX_TOOL_ROUNDS=5, **NO_LIMITS)
    yield site.serve()
    site.close()


@pytest.fixture
def ask(alice, model):
    """Returns the ended answer to a prompt with these replies, and the requests that the model got."""

    def ask(*replies, **fields):
        prompt = model.script(*replies)
        return alice.answer(alice.create(prompt, **fields)), model.requests[prompt]

    return ask
