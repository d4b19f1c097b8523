"""The tutorial, word for word, and then the how-to pages that add to its project."""

import contextlib
import shutil
import sqlite3
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dialects.clients import Node
from tests.support.manual import examples
from tests.support.model_server import CALLS, DONE, STOP, call
from tests.support.services import Nginx
from tests.support.waiting import free_port, wait_for

from .reader import PASSWORD, Reader

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]  # a busy machine takes many times as long

PATIENCE = 30_000


@pytest.fixture(scope="module")
def reader(tmp_path_factory, model):
    reader = Reader(tmp_path_factory.mktemp("reader"), model)
    yield reader
    reader.stop()


def signed_in(context, user, path):
    page = context.new_page()
    page.goto(path)
    page.get_by_label("Username").fill(user)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(path)
    return page


def send(page, prompt):
    page.locator("textarea[name=prompt]").fill(prompt)
    page.get_by_role("button", name="Send", exact=True).click()


def attach(page, name, content):
    with page.expect_response("**/ai/files", timeout=PATIENCE) as upload:
        page.set_input_files("input[type=file]", {"name": name, "mimeType": "text/plain", "buffer": content})
    assert upload.value.status == 201


def sees(page, text):
    expect(page.locator("body")).to_contain_text(text, use_inner_text=True, timeout=PATIENCE)


def ends_with(page, text):
    """The page shows this, and is ready for the next message."""
    sees(page, text)
    expect(page.locator("unbroken-answer").last).to_have_attribute(
        "data-phase", "completed", timeout=PATIENCE
    )


def test_the_tutorial(reader, browser_for, model):
    told = reader.told

    def step(number):
        reader.reach_step(number)
        reader.serve()

    step(2)
    page = signed_in(browser_for(reader, None), "manager", "/ai/")
    send(page, told("Write something long"))
    heading = page.locator("[data-phase=streaming] :is(h1, h2)").first
    heading.wait_for()
    page.reload()
    heading.wait_for()
    page.get_by_role("button", name=told("Stop")).click()
    page.locator("[data-phase=cancelled]").wait_for()

    step(3)
    page.goto("/")
    page.get_by_role("link", name=told("My parcel has not come")).click()
    sees(page, "It is two weeks late.")

    step(4)
    page.goto(told("/tickets/1/"))
    sees(page, told("How can I help with this ticket?"))
    send(page, told("Hello"))
    ends_with(page, told("I am the demo model"))
    page.goto(told("/admin/sessions_app/session/"))
    page.locator("#result_list tbody a").first.click()
    expect(page.locator("body")).to_contain_text(told("You help support staff with this ticket."))

    step(5)
    page.goto("/tickets/1/")
    send(page, told("Search articles for parcel"))
    ends_with(page, told("Articles found: 1."))
    page.goto(page.get_by_role("link", name=told("Late deliveries")).last.get_attribute("href"))
    sees(page, "ask for a trace")

    step(6)
    page.goto("/tickets/1/")
    send(page, told("Show order"))
    ends_with(page, told("Left to refund: 240.00"))
    page.reload()
    sees(page, told("Order 1"))

    step(7)
    agent = signed_in(browser_for(reader, None), told("agent"), "/tickets/1/")
    send(agent, told("Refund 40"))
    ends_with(agent, told("Refunded 40.00."))
    send(agent, told("Refund 150"))
    sees(agent, told("Needs approval"))
    expect(agent.get_by_role("button", name="Approve", exact=True)).to_have_count(0)
    reader.serve()
    page.goto("/")
    page.get_by_role("button", name=told("Approve"), exact=True).click()
    ends_with(agent, told("Refunded 150.00."))
    send(agent, told("Refund 60"))
    ends_with(agent, told("The amount must be between 0.01 and 50.00."))

    step(8)
    prompt = model.script(
        [call("search_articles", {"word": "charge"}), CALLS, DONE], ["Refund it.", STOP, DONE]
    )
    page.goto("/tickets/2/")
    attach(page, "receipt.txt", b"Paid by card")
    send(page, prompt)
    ends_with(page, "Refund it.")
    asked = model.requests[prompt][0].body
    assert "I was charged twice" in asked["messages"][0]["content"]
    assert "Paid by card" in asked["messages"][1]["content"]
    assert (asked["model"], len(asked["tools"])) == ("llama3.2", 3)


@pytest.fixture(scope="module")
def extended(reader, model):
    """The tutorial's project, with the code of the how-to pages."""
    reader.reach_step(8)
    reader.stop()
    model.scripts["My parcel has not come\n\nIt is two weeks late."] = [
        ['{"category": "delivery"}', STOP, DONE]
    ]
    for page in ("answer-from-your-data", "act-with-approval", "extract-and-classify"):
        reader.follow(f"how-to/{page}.md")
    return reader


def test_the_pages_code_and_the_page_on_testing(extended):
    shutil.copy(Path(__file__).with_name("project_tests.py"), extended.folder / "desk/test_how_to.py")
    assert "Ran 7 tests" in extended.follow("how-to/test-it.md")


class Front:
    """nginx, before gunicorn and `serve`."""

    def __init__(self, project, running):
        project.follow("how-to/beside-gunicorn.md")
        gunicorn, serve = project.server_commands
        serve[serve.index("8001")] = "8000"  # which `serving` replaces by a free port
        self.wsgi = running.enter_context(project.serving(*gunicorn, ready="/accounts/login/"))
        self.asgi = running.enter_context(project.serving(*serve, prefix="/ai"))
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        [site] = examples("how-to/beside-gunicorn.md", "nginx")
        for written, ours in {
            "listen 80": f"listen 127.0.0.1:{port}",
            "http://127.0.0.1:8000": self.wsgi.url,
            "http://127.0.0.1:8001": self.asgi.url,
            "/srv/helpdesk": str(project.folder),
        }.items():
            assert written in site
            site = site.replace(written, ours)
        types = "types { text/javascript js; text/css css; }"  # as in the mime.types of any installation
        running.callback(Nginx(project.folder, f"{types}\n{site}", port).stop)


@pytest.fixture(scope="module")
def front(extended):
    with contextlib.ExitStack() as running:
        yield Front(extended, running)


@pytest.fixture(scope="module")
def page(front, chromium):
    """Signed in by way of gunicorn."""
    with chromium.new_context(base_url=front.url) as context:
        yield signed_in(context, "manager", "/tickets/2/")


def test_beside_gunicorn(front, page, model):
    seen = threading.Event()
    mailing = ["First words. ", seen, call("mail_customer", {"text": "Sorry"}), CALLS, DONE]
    send(page, model.script(mailing, ["Over.", STOP, DONE]))
    sees(page, "First words.")
    seen.set()
    page.get_by_role("button", name="Approve", exact=True).click()
    ends_with(page, "Over.")
    page.reload()
    ends_with(page, "First words.")
    attach(page, "large.log", b"more than nginx takes by default\n" * 50_000)

    page.goto("/admin/sessions_app/session/")
    page.locator("#result_list tbody a").first.click()
    sees(page, "Over.")
    assert "Traceback" not in front.wsgi.output + front.asgi.output


def test_the_server_classifies_what_the_command_queued(extended, front):
    with contextlib.closing(sqlite3.connect(extended.folder / "db.sqlite3")) as database:
        category = "SELECT category FROM desk_ticket WHERE id = 1"
        assert wait_for(lambda: database.execute(category).fetchone()[0]) == "delivery"


def test_a_react_front_end(front, page, model, tmp_path):
    cookie = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())
    (tmp_path / "ticket-chat.js").write_text(examples("how-to/react-front-end.md", "js")[0])
    prompt = model.script(["From React.", STOP, DONE])
    as_in_a_browser = """
        const plain = fetch;
        globalThis.document = { cookie };
        globalThis.fetch = (path, init) =>
            plain(url + path, { ...init, headers: { ...init.headers, cookie } });
        const { openTicketChat } = await import("./ticket-chat.js");
        await (await openTicketChat(2)).chat.sendMessage({ text: prompt });
        return (await openTicketChat(2)).chat.lastMessage.parts.at(-1).text;
    """
    with contextlib.closing(Node(tmp_path)) as node:
        assert node.run(as_in_a_browser, url=front.url, cookie=cookie, prompt=prompt) == "From React."
    assert "I was charged twice" in model.requests[prompt][0].body["messages"][0]["content"]
