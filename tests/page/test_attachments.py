"""Files on their way into a message, and on its turn afterwards."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.page.chat import conversation_url, page_with, until
from tests.page.test_extras import STRICT
from tests.page.test_identity import remembered
from tests.page.test_intent import SESSIONS, fail_once
from tests.support.callers import new_user
from tests.support.model_server import SILENCE

FILES = "**/files"
HAND_OVER = """(target, [kind, name, texts]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File(["words"], name));
  for (const type of texts) transfer.setData(type, "words");
  const options = { bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer };
  target.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


def file(name, content=b"some words"):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def picture(name="photo.png"):
    Image.new("RGB", (60, 40), "teal").save(content := io.BytesIO(), "PNG")
    return file(name, content.getvalue())


def attach(chat, *files, within=".ub-composer"):
    with chat.page.expect_file_chooser() as chooser:
        chat.page.locator(within).get_by_role("button", name="Attach files").click()
    chooser.value.set_files(files)


def tray(chat, state="ready", within=".ub-composer"):
    return chat.page.locator(f"{within} [data-state={state}] bdi")


def on_turns(chat):
    return chat.page.locator("unbroken-files > a bdi")


def sent(client, chat):
    chat.reaches("completed")
    snapshot = client.snapshot(chat.answer.get_attribute("data-session"))
    return snapshot["prompt"], [each["name"] for each in snapshot["files"]]


@pytest.mark.parametrize(
    "url", ["/", page_with("{% unbroken_chat %}", policy=STRICT)], ids=["own", "embedded"]
)
def test_files_come_by_button_paste_and_drop_and_need_no_text(open_chat, alice, url):
    chat = open_chat(url)
    attach(chat, picture(), file("gone.txt"))
    chat.box.evaluate(HAND_OVER, ["paste", "pasted <b>.txt", []])
    chat.box.evaluate(HAND_OVER, ["paste", "cells.txt", ["text/plain", "text/html"]])
    chat.page.locator(".ub-welcome").evaluate(HAND_OVER, ["drop", "报告.csv", []])
    expect(tray(chat)).to_have_count(4)
    chat.button("Remove gone.txt").click()
    chat.page.reload()
    expect(tray(chat)).to_have_count(3)
    names = tray(chat).all_text_contents()
    assert names[0] == "photo.png" and names[1].startswith("pasted") and names[2] == "报告.csv"
    chat.box.press("Enter")
    assert sent(alice, chat) == ("", names)
    for _ in ("sent", "reloaded"):
        expect(on_turns(chat)).to_have_text(names)
        expect(chat.page.get_by_role("img", name="photo.png")).to_have_js_property("naturalWidth", 60)
        expect(tray(chat)).to_have_count(0)
        chat.page.reload()


def test_files_go_along_with_a_regeneration_and_an_edit(chat, alice):
    attach(chat, file("a.txt"), file("b.txt"))
    expect(tray(chat)).to_have_count(2)
    chat.ask("Read these")
    chat.button("Regenerate").click()
    expect(chat.page.locator(".ub-switcher")).to_have_text("2/2")
    assert sent(alice, chat) == ("Read these", ["a.txt", "b.txt"])
    chat.button("Edit").click()
    chat.button("Remove a.txt").click()
    attach(chat, file("c.txt"), within=".ub-editor")
    chat.page.get_by_label("Edit the message").fill("")
    for _ in ("edited", "reloaded"):
        expect(tray(chat, within=".ub-editor")).to_have_text(["b.txt", "c.txt"])
        chat.page.reload()
    chat.button("Ask again").click()
    expect(chat.page.locator(".ub-switcher")).to_have_text("3/3")
    assert sent(alice, chat) == ("", ["b.txt", "c.txt"])
    chat.button("Previous version").click()
    with chat.page.expect_download():
        chat.page.get_by_role("link", name="a.txt").click()
    expect(chat.page.locator(".ub-editor")).to_have_count(0)


def test_files_come_back_with_a_message_that_fails_or_is_taken_back(chat, model, alice):
    attach(chat, picture())
    expect(tray(chat)).to_have_count(1)
    fail_once(chat, SESSIONS)
    chat.send(prompt := model.script(["Half", SILENCE]))
    expect(chat.trouble).to_be_visible()
    attach(chat, file("more.txt"))  # which makes it another message
    expect(tray(chat)).to_have_text(["photo.png", "more.txt"])
    held = chat.hold(SESSIONS)
    chat.send(prompt)
    until(chat, lambda: held)
    chat.page.reload()
    expect(chat.text).to_have_text("Half")
    expect(on_turns(chat)).to_have_text(["photo.png", "more.txt"])

    chat.page.get_by_role("img", name="photo.png").click()
    expect(chat.page.get_by_role("dialog", name="photo.png")).to_be_visible()
    chat.page.keyboard.press("Escape")
    attach(chat, file("later.txt"))
    expect(tray(chat)).to_have_count(1)
    chat.ask("queued")
    chat.button("Take back").click()
    expect(tray(chat)).to_have_text(["later.txt"])
    expect(chat.answers.first).to_have_attribute("data-phase", "streaming")
    alice.cancel(chat.answers.first.get_attribute("data-session"))


def test_a_message_never_goes_without_a_file_that_is_shown(chat, alice, server):
    held = chat.hold(FILES)
    attach(chat, file("slow.txt"))
    expect(chat.page.get_by_role("progressbar", name="slow.txt")).to_be_visible()
    chat.send("Read it")
    expect(chat.trouble).to_contain_text("still uploading")
    until(chat, lambda: held)[0].abort()
    expect(chat.trouble).to_contain_text("“slow.txt” is not attached. The server could not be reached.")
    chat.box.press("Enter")
    chat.button("Try again").click()
    expect(tray(chat)).to_have_text(["slow.txt"])

    chat.hold(FILES)
    attach(chat, file("cut.txt"))
    chat.page.reload()
    expect(chat.trouble).to_contain_text("“cut.txt” is not attached. Its upload has not finished")
    chat.button("Remove cut.txt").click()
    server.site.sql("UPDATE sessions_app_storedfile SET expires_at = '2020-01-01' WHERE name = 'slow.txt'")
    chat.box.press("Enter")
    expect(tray(chat, "failed")).to_have_text(["slow.txt"])
    chat.button("Remove slow.txt").click()
    chat.box.press("Enter")
    assert sent(alice, chat) == ("Read it", [])
    expect(chat.prompts).to_have_count(1)


def test_each_refused_file_is_named_with_its_cause(chat, tmp_path):
    refused = {
        "empty.txt": (b"", "It is empty."),
        "huge.txt": (b"x" * (20 * 2**20 + 1), "It is larger than the limit of 20 MB."),
        "program.png": (b"\x7fELF" + bytes(200), "Only images"),
        "torn.pdf": (b"%PDF-1.7\n\xff", "It is damaged"),
    }
    for name, (content, _) in (refused | {"good.txt": (b"words", "")}).items():
        (tmp_path / name).write_bytes(content)
    attach(chat, *tmp_path.iterdir())
    for name, (_, cause) in refused.items():
        expect(chat.trouble.filter(has_text=f"“{name}” is not attached. {cause}")).to_be_visible()
    expect(tray(chat)).to_have_text(["good.txt"])
    chat.hold(FILES)
    attach(chat, *(file(f"{number}.txt") for number in range(10)))
    expect(chat.trouble).to_contain_text("at most 10 files")
    expect(chat.page.locator(".ub-attachment")).to_have_count(10)


def test_an_upload_stays_with_its_draft_in_every_tab_and_goes_at_sign_out(open_chat, server):
    client = server.client(name := new_user(server.site))
    client.finish(session := client.create("Earlier"))
    chat = open_chat(conversation_url(client, session), user=name)
    tab = open_chat(chat.page.url, beside=chat)
    held = chat.hold(FILES)
    attach(chat, file("secret.txt"))
    chat.page.get_by_role("link", name="New chat").first.click()
    until(chat, lambda: held)[0].continue_()
    expect(tray(tab)).to_have_text(["secret.txt"])
    expect(chat.page.locator(".ub-attachment")).to_have_count(0)
    chat.button(name).click()
    chat.button("Sign out").click()
    expect(tab.page.locator(".ub-attachment")).to_have_count(0)
    until(tab, lambda: "secret" not in remembered(tab))


def test_a_guests_files_come_along_at_sign_in(open_chat, server):
    chat = open_chat(guest=True)
    attach(chat, file("mine.txt"))
    expect(tray(chat)).to_have_count(1)
    chat.sign_in(name := new_user(server.site))
    expect(tray(chat)).to_have_text(["mine.txt"])
    chat.box.press("Enter")
    assert sent(server.client(name), chat) == ("", ["mine.txt"])
