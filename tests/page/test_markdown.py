"""Markdown as it grows, through the reducer and the view alone."""

import random

import pytest

from tests.page.modules import ADDRESS, module_page
from tests.page.texts import DEMO_TEXT, LONG_TEXTS

SET_UP = """async () => {
  const { initialState, reduce } = await import("/static/sessions_app/reducer.js");
  const { AnswerView } = await import("/static/sessions_app/answer-view.js");
  const shell = document.querySelector("unbroken-answer");

  // Feeds a text in deltas, and renders after every so many. Returns the text's element.
  window.grow = (text, { size = 5, every = 1, end = true, check = () => {} } = {}) => {
    document.querySelector(".shown")?.remove();
    const element = document.body.appendChild(shell.cloneNode(true));
    element.classList.add("shown");
    const view = new AnswerView(element);
    let [state, id] = [initialState(), 0];
    const apply = (event) => (state = reduce(state, { type: "event", event: { id: `${++id}`, ...event } }));
    apply({ type: "start" });
    for (let at = 0; at < text.length; at += size) {
      apply({ type: "text_delta", delta: text.slice(at, at + size) });
      if (id % every === 0) check(view.render(state) ?? element);
    }
    if (end) apply({ type: "done", finishReason: "stop" });
    view.render(state);
    return element.querySelector(".ub-text");
  };
  window.oneShot = (text) => grow(text, { size: Infinity, every: Infinity });
  oneShot("```js\\n1\\n```\\n$x$");
}"""


@pytest.fixture(scope="module")
def page(chromium):
    page = module_page(chromium)
    page.evaluate(SET_UP)
    page.wait_for_selector("math")
    page.wait_for_selector(".hljs-number")
    return page


@pytest.mark.parametrize(
    ("text", "selector", "found"),
    [
        ("**结论：**可以出发", "strong", ["结论："]),
        ("$5 and $10", ".ub-math", []),
        ("From $5-$10, or US$3 to $4.", ".ub-math", []),
        ("`$a$` and $HOME/$USER", ".ub-math", []),
        ("So $x^2$ and \\(y\\).", "math", ["x2", "y"]),
        ("Thus\n$$\na\n\n- b\n$$\n\\[c\\]", ".ub-display math", ["a−b", "c"]),
        ("$\\nonsense$", ".ub-math:not(:has(math))", ["\\nonsense"]),
        ("|a|b|\n|-|-:|\n|1<br>2|3|", "td.ub-right, td:has(br)", ["1\n2", "3"]),
        ("[a][1]\n\nb\n\nc\n\nd\n\n[1]: https://example.com", "a", ["a"]),
        ("[a](javascript:x) [b](data:text/html,x) [c](/c) [d](mailto:d@example.com) e.py", "a", ["d"]),
        ("1. a\r\n\r\n2. b\r\n\r\n3. c\r\n", "ol > li > p", ["a", "b", "c"]),
    ],
)
def test_one_character_at_a_time_gives_what_one_render_does(page, text, selector, found):
    read = "(element, selector) => [...element.querySelectorAll(selector)].map((each) => each.textContent)"
    for render in ("grow(text, { size: 1 })", "oneShot(text)"):
        assert page.evaluate_handle(f"(text) => {render}", text).evaluate(read, selector) == found


def test_no_partial_render_holds_anything_active(page):
    bait = f"{ADDRESS}bait"
    text = (
        f'![c]({bait}) [![c]({bait})]({bait}) <img src="{bait}"> <a hx-get="{bait}">x</a>\n\n'
        f'```"><img/src="{bait}">\n<img src="{bait}">\n```\n\n```html\n<img src="{bait}">\n```\n\n'
        f"$\\includegraphics{{{bait}}}$ $\\href{{{bait}}}{{x}}$ $\\style{{background:url({bait})}}{{x}}$"
    )
    count_active = """(text) => {
      let found = 0;
      const active = "img, mglyph, script, [src], [hx-get], [style*=url], math [href], .ub-text [id]";
      grow(text, { size: 1, check: (element) => (found += element.querySelectorAll(active).length) });
      return found;
    }"""
    assert page.evaluate(count_active, text) == 0
    assert not [url for url in page.asked if "bait" in url]


@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_a_long_answer_grows_in_bounded_blocks_and_ends_as_one_render(page, kind):
    compare = """(text) => {
      const words = (element) => {
        element.querySelectorAll(".ub-continued :is(header, thead)").forEach((repeated) => repeated.remove());
        return element.textContent.replace(/\\s/g, "");
      };
      const [whole, open] = [oneShot(text), grow(text, { every: 250, end: false })];
      return {
        ended: grow(text, { every: 250 }).isEqualNode(whole),
        open: words(open) === words(whole),
        largest: Math.max(...Array.from(open.children, (block) => block.textContent.length)),
      };
    }"""
    result = page.evaluate(compare, LONG_TEXTS[kind])
    assert result["ended"] and result["open"]
    assert result["largest"] < 10_000


def test_random_documents_look_while_they_grow_as_they_do_whole(page):
    pieces = [*DEMO_TEXT.split("\n\n"), "- a\n- b", "1. a", "2. b", "   indented", "---", "Title\n===", "> q"]
    same = """([text, size]) => [grow(text, { size, end: false }).innerHTML, oneShot(text).innerHTML]"""
    for seed in range(40):
        chance = random.Random(seed)
        text = "".join(piece + chance.choice(["\n", "\n\n"]) for piece in chance.choices(pieces, k=6))
        growing, whole = page.evaluate(same, [text, chance.choice([3, 7, 40])])
        assert growing == whole, text
