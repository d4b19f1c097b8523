"""The chat page's main jobs in Firefox and WebKit. tests/page has them all, in Chromium."""

import threading

import pytest
from PIL import Image
from selenium.webdriver import Keys

from tests.browsers.window import BOX
from tests.page.chat import conversation_url, unique
from tests.support.model_server import CALLS, SILENCE, STOP, Status, call
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

RICH = r"""**结论：**可以 $x^2$ [1](/kb/1/)

$$\begin{pmatrix}1\\2\\3\\4\end{pmatrix}$$

$$LONG$$

| a | b |
|-|-|
| $P(A|B)$ | 2 |

- [x] done

שלום עולם

```python

print(1)
```""".replace("LONG", " + ".join(f"x_{{{number}}}" for number in range(60)))


def test_an_answer_streams_across_a_reload(window, model):
    gate = threading.Event()
    window.ask(model.script(["one ", gate, "two", STOP]))
    window.shows(".ub-text", "one")
    window.find(BOX).send_keys("a draft")
    window.reload()
    window.shows(".ub-text", "one")
    gate.set()
    window.reaches("completed")
    window.shows(".ub-text", "one two")
    assert window.find(BOX).get_property("value") == "a draft"


def test_an_answer_goes_on_after_a_lost_connection(window, model, proxy):
    window.url, gate = proxy.url, threading.Event()
    window.go("/").ask(model.script(["one ", gate, "two", STOP]))
    window.shows(".ub-text", "one")
    proxy.cut()
    window.reaches("reconnecting")
    gate.set()
    proxy.mend()
    window.shows(".ub-text", "one two")


@pytest.mark.parametrize("by", ["button", "key"])
def test_stop_closes_the_models_request(window, model, by):
    window.ask(prompt := model.script(["half", SILENCE]))
    window.shows(".ub-text", "half")
    window.act("stop-answer") if by == "button" else window.find(BOX).send_keys(Keys.ESCAPE)
    window.reaches("cancelled")
    assert model.requests[prompt][0].hung_up.wait(30)


def test_an_approval_shows_the_exact_number_and_runs_once_approved(window, model):
    window.ask(model.script([call("refund", {"order_id": 2**60 + 1}), CALLS], ["Done.", STOP]))
    window.reaches("waiting")
    assert str(2**60 + 1) in window.find(".ub-tool-input").text
    window.act("approve")
    window.reaches("completed")
    assert window.find(".ub-tool").get_attribute("data-status") == "ok"


def test_a_message_queues_behind_an_answer(window, model):
    gate = threading.Event()
    window.ask(model.script(["one", gate, STOP]))
    window.ask(model.script(["two", STOP]))
    window.find(".ub-queued")
    gate.set()
    window.shows(".ub-text", "one", "two")


def test_an_answer_fails_and_is_asked_again(window, model):
    window.ask(model.script([Status(400, "no")], ["second", STOP]))
    window.reaches("failed")
    window.act("regenerate")
    window.shows(".ub-text", "second")


def test_an_edit_makes_a_version(window, model):
    window.ask(model.script(["first", STOP]))
    window.reaches("completed")
    window.act("edit", hovering=".ub-bubble")
    editor = window.find(".ub-turn textarea")
    editor.clear()
    editor.send_keys(model.script(["second", STOP]), Keys.ENTER)
    window.shows(".ub-text", "second")
    window.reaches("completed")
    window.click("[aria-label='Previous version']")
    window.shows(".ub-text", "first")


def test_files_go_in_and_a_card_with_sources_comes_out(window, model, tmp_path):
    Image.new("RGB", (60, 40), "teal").save(photo := tmp_path / "photo.png")
    picker = window.run("return document.querySelector('.ub-composer [type=file]')")
    window.run("arguments[0].hidden = false", picker)  # or WebKit's driver will not use it
    picker.send_keys(str(photo))
    window.find("[data-state=ready] img")
    window.reload()
    found = [call("find_order", {"customer": "Ann"}), CALLS]
    window.ask(model.script(found, ["Shipped [1].", STOP]))
    window.reaches("completed")
    window.shows(".ub-hosts-card h3, .ub-citation a", "Order 7", "[1]")
    window.click("unbroken-files > a")
    wait_for(lambda: window.find("dialog img").get_property("naturalWidth") == 60, what="the picture")
    window.act("close-picture")
    window.act("rate")
    window.find("[value=down][aria-pressed=true]")


def test_a_chat_is_found_renamed_and_deleted(window, alice):
    def choose(action):
        window.act("options", hovering=".ub-row")
        menu, button = window.find("#ub-options").rect, window.find("[data-action=options]").rect
        assert abs(menu["y"] - button["y"]) < 60 and abs(menu["x"] - button["x"]) < 250
        window.act(action)

    alice.finish(session := alice.create(title := unique()))
    window.find(".ub-search [name=q]").send_keys(title)
    window.shows(".ub-row > a", title)
    choose("rename")
    window.find("dialog [name=title]").send_keys(Keys.END, " too", Keys.ENTER)
    window.shows(".ub-row > a", f"{title} too")
    choose("delete")
    window.click("dialog .ub-destructive")
    window.shows(".ub-row > a")
    assert alice.get(f"/sessions/{session}").status_code == 404


def test_a_second_tab_follows(window, model, alice):
    gate, first = threading.Event(), window.driver.current_window_handle
    session = window.ask(model.script(["one ", gate, "two", STOP]))
    window.driver.switch_to.new_window("window")
    try:
        window.go(conversation_url(alice, session)).shows(".ub-text", "one")
        gate.set()
        window.shows(".ub-text", "one two")
    finally:
        window.driver.close()
        window.driver.switch_to.window(first)
    window.shows(".ub-text", "one two")


@pytest.mark.parametrize("width", [1280, 500])
def test_markdown_and_math_are_laid_out(window, model, width):
    window.driver.set_window_size(width, 900)
    window.ask(model.script([RICH, STOP]))
    window.reaches("completed")
    window.find(".hljs-number")
    window.shows(
        ".ub-text strong, .ub-text a, .ub-text td:last-child, .ub-text p:dir(rtl)",
        "结论：",
        "1",
        "2",
        "שלום עולם",
    )
    assert window.find(".ub-code code").get_property("textContent") == "\nprint(1)"
    bracket, matrix = window.find(".ub-display:has(mtable) mo"), window.find("mtable")
    wait_for(lambda: bracket.rect["height"] > 0.8 * matrix.rect["height"], what="a stretched bracket")
    overflow = "return arguments[0].scrollWidth - arguments[0].clientWidth"
    assert window.run(overflow, window.find(".ub-display")) > 0
    assert window.run(overflow, window.find("html")) == window.run(overflow, window.find(".ub-text")) == 0


def test_an_embedded_answer_and_chat(window, alice, model):
    gate = threading.Event()
    session = alice.create(model.script(["one ", gate, "two", STOP]))
    window.go(f"/host?answer={session}").shows(".ub-text", "one")
    gate.set()
    window.shows(".ub-text", "one two")
    window.go("/host?chat").ask(model.script(["three", STOP]))
    window.shows(".ub-text", "three")
