import uuid

import pytest

from tests.example.helpdesk import Helpdesk


@pytest.fixture(scope="module")
def open_helpdesk(request, tmp_path_factory):
    """Seeds and serves helpdesks. A traceback from a server, or a script's error, fails the module."""
    desks = []

    def open_one(database="sqlite", workers=1, **options):
        url = ""
        if database == "postgres":
            server, name = request.getfixturevalue("postgres"), f"desk_{uuid.uuid4().hex}"
            server.execute(f"CREATE DATABASE {name}")
            url = server.url(name)
        desks.append(desk := Helpdesk(tmp_path_factory.mktemp("helpdesk"), url, **options))
        desk.serve("--workers", workers)
        return desk

    yield open_one
    for desk in desks:
        desk.close()
    for desk in desks:
        assert "Traceback" not in desk.server.output, desk.server.output
        assert not [fault for chat in desk.chats for fault in chat.faults]
