"""Uploading, attaching, reading and removing, on a real server."""

import asyncio
import io
import uuid

import psutil
import pytest
from PIL import Image

from sessions_app.web import body_limit
from tests.support.callers import new_user, refusal
from tests.support.waiting import wait_for

from .samples import locked_pdf, pdf, phone_photo, upload, uploaded

MIB = 2**20


def rows(server, file):
    hexes = "replace(CAST({} AS TEXT), '-', '') = '" + uuid.UUID(file).hex + "'"
    tables = {"storedfile": "id", "filechunk": "file_id", "attachment": "file_id"}
    counts = (
        f"SELECT count(*) FROM sessions_app_{name} WHERE {hexes.format(key)}" for name, key in tables.items()
    )
    return sum(server.site.sql(query)[0][0] for query in counts)


def test_a_file_lives_as_long_as_some_conversation_has_it(shared_server, database):
    server = shared_server(database)
    alice, bob, content = server.client("alice"), server.client("bob"), pdf("Hello", padding=MIB + 5)
    file = upload(alice, "C:\\scans\\résumé 简历.pdf", content, "image/png").json()
    assert file == {
        "id": file["id"],
        "name": "résumé 简历.pdf",
        "mediaType": "application/pdf",
        "size": len(content),
    }
    address = f"/files/{file['id']}"
    assert (
        refusal(bob.get(address))
        == refusal(bob.post("/sessions", json={"files": [file["id"]]}))
        == (404, "not_found")
    )

    first, second = (alice.answer(alice.create("", model="demo", files=[file["id"]] * 2)) for _ in range(2))
    assert (first["prompt"], first["files"], first["phase"]) == ("", [file], "completed")
    assert alice.get(f"/conversations/{first['conversationId']}").json()["title"] == file["name"]
    assert refusal(alice.delete(address)) == (409, "attached")

    alice.delete(f"/conversations/{first['conversationId']}")
    before = rows(server, file["id"])
    assert alice.get(address).content == content
    alice.delete(f"/conversations/{second['conversationId']}")
    assert alice.get(address).status_code == 404
    assert before > 5
    wait_for(lambda: not rows(server, file["id"]), 30, "the file's removal")


def test_a_photo_is_upright_small_and_says_nothing_of_its_taking(alice):
    reply = alice.get(f"/files/{uploaded(alice, 'IMG_1.JPG', phone_photo())}")
    image = Image.open(io.BytesIO(reply.content))
    assert (image.size, image.getpixel((750, 10))[0] > 200, dict(image.getexif())) == ((1500, 2000), True, {})
    assert b"Secret" not in reply.content
    assert reply.headers["Content-Disposition"] == 'inline; filename="IMG_1.JPG"'
    assert alice.get(reply.url, headers={"If-None-Match": reply.headers["ETag"]}).status_code == 304


def test_nothing_is_served_as_a_page(alice):
    file = upload(alice, 'a"\u202e.svg', b"<svg onload='alert(1)'/>", "image/svg+xml").json()
    headers = alice.get(f"/files/{file['id']}").headers
    assert (file["mediaType"], headers["Content-Type"]) == ("text/plain", "text/plain")
    assert headers["Content-Disposition"].startswith("attachment;")
    assert (headers["X-Content-Type-Options"], headers["Content-Security-Policy"][-7:]) == (
        "nosniff",
        "sandbox",
    )
    assert alice.delete(f"/files/{file['id']}").status_code == 204
    assert alice.get(f"/files/{file['id']}").status_code == 404


@pytest.mark.parametrize(
    ("content", "status", "code", "words"),
    [
        (
            lambda: b"PK\x03\x04\x14\0\0\0" + bytes(range(256)),
            415,
            "unsupported_file",
            "PDFs, and text files",
        ),
        (locked_pdf, 415, "locked_file", "a.txt is a PDF that is locked"),
        (bytes, 400, "empty_file", "a.txt is empty"),
        (lambda: bytes(20 * MIB + 1), 413, "too_large", "20,971,520 bytes"),
        (lambda: bytes(21 * MIB), 413, "too_large", "20,971,520 bytes"),
    ],
)
def test_a_refused_upload_says_why(alice, content, status, code, words):
    reply = upload(alice, "a.txt", content(), "text/plain")
    assert (*refusal(reply), words in reply.json()["error"]) == (status, code, True)


def test_a_name_keeps_its_quotes(alice):
    assert upload(alice, 'The "Q3" 50%.txt', b"words").json()["name"] == "The 'Q3' 50%.txt"


def test_bad_requests(alice):
    assert refusal(alice.post("/files", json={"file": "x"})) == (400, "file_required")
    many = [str(uuid.uuid4()) for _ in range(11)]
    for body, expected in [
        ({"files": many}, (400, "too_many_files")),
        ({"files": many[:1]}, (404, "not_found")),
        ({"files": ["http://example.com/a.png"]}, (404, "not_found")),
        ({"files": many[:1], "prompt": 1}, (400, "prompt_required")),
        ({"files": []}, (400, "prompt_required")),
        ({"files": "x"}, (400, "bad_request")),
    ]:
        assert refusal(alice.post("/sessions", json=body)) == expected, body


@pytest.mark.slow
def test_the_server_holds_no_upload_whole(make_site):
    server = make_site(MAX_FILE_BYTES=100 * MIB).serve()
    client = server.client(new_user(server.site))

    def peak():
        process = psutil.Process(server.process.pid)
        statuses = (open(f"/proc/{each.pid}/status").read() for each in [process, *process.children()])  # noqa: PTH123, SIM115
        return sum(int(status.split("VmHWM:")[1].split()[0]) * 1024 for status in statuses)

    client.get(f"/files/{uploaded(client, 'warm.log', b'line' * MIB)}")
    before, content = peak(), b"a line of a log\n" * (100 * MIB // 16)
    big = uploaded(client, "big.log", content)
    assert (server.site.folder / "db.sqlite3-wal").stat().st_size < 50 * MIB  # which the writer must copy
    assert client.get(f"/files/{big}").content == content
    assert peak() - before < 50 * MIB


def test_a_body_that_has_all_arrived_lets_others_run_between_its_pieces():
    async def arrived():
        return {"body": b"piece", "more_body": True}

    async def main():
        other = asyncio.ensure_future(asyncio.sleep(0))
        receive = body_limit.limited(arrived, 100)
        while not other.done():
            await receive()

    asyncio.run(main())
