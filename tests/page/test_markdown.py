"""Markdown as it grows, through the reducer and the view alone."""

import random

import pytest

from tests.page.modules import ADDRESS, module_page
from tests.page.texts import DEMO_TEXT, LONG_TEXTS

SET_UP = """async () => {
  const { initialState, reduce } = await import("/static/sessions_app/reducer.js");
  const { AnswerView } = await import("/static/sessions_app/answer-view.js");
  await (await import("/static/sessions_app/prose.js")).loadMarkdown();
  const shell = document.querySelector("unbroken-answer");

  // Feeds a text in deltas, and renders after every so many. Returns the text's element.
  window.grow = (text, { size = 5, every = 1, end = true, cited = false, check = () => {} } = {}) => {
    document.querySelector(".shown")?.remove();
    const element = document.body.appendChild(shell.cloneNode(true));
    element.classList.add("shown");
    const view = new AnswerView(element);
    let [state, id] = [initialState(), 0];
    const apply = (event) => (state = reduce(state, { type: "event", event: { id: `${++id}`, ...event } }));
    apply({ type: "start" });
    if (cited) apply({ type: "source", sourceId: "1", title: "One", url: "/one" });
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
        ("[a](javascript:x) [b](data:text/html,x) [c](//c) [d](mailto:d@example.com) e.py", "a", ["d"]),
        ("[1](/kb/1/) [](/kb/2/)", "a[href^='/kb/']", ["1", "/kb/2/"]),
        ("[1]: https://example.com/unused", "p", ["[1]: https://example.com/unused"]),
        ("|a|b|\n|-|-|\n|$P(A|B)$|`x || y`|", "td", ["P(A|B)", "x || y"]),
        ("| $|x|$ | b |\n|-|-|\n| \\(|y|\\) | 2 |", "th, td", ["|x|", "b", "|y|", "2"]),
        ("|a|b|\n|-|-|\n|1|2|3|4|\n|$5|$6|\n|`|`|", "td", ["1", "2|3|4", "$5", "$6", "`", "`"]),
        ("> |a|b|\n> |-|-|\n> |1 \\| 2|", "td", ["1 | 2", ""]),
        ("\\[1\\]\n\nSee \\[2, 3\\] \\[sic\\] \\(see above\\)", "p", ["[1]", "See [2, 3] [sic] (see above)"]),
        ("\\begin{align}\na &= b \\\\\n\n- c &= d\n\\end{align}", ".ub-display math", ["a=b−c=d"]),
        ("So \\begin{pmatrix}1\\\\2\\end{pmatrix} is", "math", ["(12)"]),
        ("$p = 50% + x$", "math", ["p=50%+x"]),
        (
            "- [x] done\n- [ ] open\n- [y] other",
            "li:has(:checked), li:not(:has(input))",
            [" done", "[y] other"],
        ),
        ("a[^n] b\n\n[^n]: note\n[^2]: unused", "sup, .ub-side-note", ["[n]", "[n]note\n", "[2]unused\n"]),
        ("3. a\n2. b\n7. c", "[start='3'] > :is([value='2'], [value='7'])", ["b", "c"]),
        ("1. a\n1. b", "[value]", []),
        ("```\n\n\ta \n\n```", "code", ["\n\ta \n"]),
        ("```js title=a.js\n1\n```", ".ub-code-language, .hljs-number", ["js title=a.js", "1"]),
        ("Python هي لغة برمجة\n\nThe word שלום means peace", "p:dir(rtl)", ["Python هي لغة برمجة"]),
        ("- `x` שלום עולם\n- Hello", "ul:dir(rtl) > li:dir(ltr)", ["Hello"]),
        ("1. a\r\n\r\n2. b\r\n\r\n3. c\r\n", "ol > li > p", ["a", "b", "c"]),
    ],
)
def test_one_character_at_a_time_gives_what_one_render_does(page, text, selector, found):
    read = "(element, selector) => [...element.querySelectorAll(selector)].map((each) => each.textContent)"
    for render in ("grow(text, { size: 1 })", "oneShot(text)"):
        assert page.evaluate_handle(f"(text) => {render}", text).evaluate(read, selector) == found


FORMULAS = [
    *("$ x^2 + y^2 $", "$n$th", "CO$_2$", "H$_2$O", "$2$nd", "m$^2$", "5$\\times$3", "$ x $"),
    *("$ f(x) $", "$ E = mc^2 $", "$ a + b $", "$ \\frac{a}{b}$", "$[0, 1)$", "$abc$", "$2x + 1$"),
    *("$x_{max}$s", "Na$^+$", "$ area = w * h $", "面积是$x^2$。", "\\(1\\)", "\\[ 42 \\]", "\\[x = 1\\]"),
    *("a $$b$$ c", "$($"),
]
NO_FORMULAS = [
    *("Revenue ($) with Cost ($)", "in (k$) or (M$)", 'use "$" or "$"', "cost [$] and tax [$]"),
    *("$5 or 5$", "5 $ or 10 $", "5 $ et 10 $", "$ 5 + $ 6", "A$5/B$6", "$5/kg, $6/kg"),
    *("$/kg and $/lb", "$5到$10", "$a + $b", "$x = $y", "$my_var and $other", "${a}${b}"),
    *("$HOME_DIR/$USER", "$HOME\\bin;$PATH", "$ ls $HOME", "from $$ to $$$", "$5 (or $6)", "$10k–$20k"),
    *("收入（$）和成本（$）", "$1,000 or$2"),
]


def test_formulas_are_told_from_prices_and_variables(page):
    shown = (
        "(text) => { const all = oneShot(text); return all.querySelector('math') ? null : all.textContent }"
    )
    assert [text for text in FORMULAS if page.evaluate(shown, text) is not None] == []
    assert [text for text in NO_FORMULAS if page.evaluate(shown, text) != text] == []


# Each _ becomes a letter that occurs once in its text.
SCRAPS = [
    *("_", "_ _", "\n", "\n\n", "\r\n", " ", "    ", "|", "$", "$$", "`", "```", "~~~", "*", "**"),
    *("~~", "%", "\\", "\n# ", "\n> ", "\n- ", "\n- [x] ", "\n2. ", "\n---\n", "[", "]", "(", ")", "{"),
    *("}", "<", ">", "!", '"', "&", "\n|_|_|\n|-|-|\n", "|_|_|_|", "$_|_$", "$x^2 % _$", "\\[", "\\]"),
    *("\\(", "\\)", "\n```_ _\n", "<!-- _ -->", "\\begin{align}", "\\end{align}", "[^1]", "\n[^1]: _"),
    *("\n[^_]: _", "^[_]", "[1]", "\n[1]: /_ '_'\n", "\n[_]: https://a.example/_\n", '[_](/_ "_")'),
    *('![_](/_ "_")', "[_](_)", "<_>", "\n" + "> " * 120, "[" * 120),
]


def test_no_character_is_lost_whole_or_while_it_grows(page):
    lost = """([text, letters]) => [{ size: Infinity }, { size: 9, end: false }].flatMap((how) => {
      const element = grow(text, { ...how, cited: true });
      const links = [...element.querySelectorAll("a")].map((link) => decodeURI(link.href) + link.title);
      return [...letters].filter((letter) => !(element.textContent + links).includes(letter));
    })"""
    for seed in range(400):
        chance = random.Random(seed)
        first, *rest = "".join(chance.choices(SCRAPS, k=chance.randint(3, 30))).split("_")
        letters = [chr(0x4E00 + number) for number in range(len(rest))]
        text = first + "".join(letter + scrap for letter, scrap in zip(letters, rest, strict=True))
        assert page.evaluate(lost, [text, letters]) == [], text


def test_brackets_stretch_and_wide_things_scroll_by_themselves_on_a_phone(page):
    long_sum = " + ".join(f"x_{{{number}}}" for number in range(40))
    row = "| A cell with a whole sentence in it, as models write " * 6
    text = (
        f"$${long_sum}$$\n\nInline $\\frac{{{long_sum}}}{{2}}$\n\n{row}|\n{'|-' * 6}|\n{row}|\n\n"
        "$$\\begin{pmatrix}1\\\\2\\\\3\\\\4\\end{pmatrix}$$"
    )
    measure = """async (text) => {
      const all = oneShot(text);
      await document.fonts.load('1em "Unbroken Math"');
      const box = (selector) => all.querySelector(selector).getBoundingClientRect();
      const wide = [...all.querySelectorAll(".ub-math, .ub-table")].slice(0, 3);
      return {
        page: document.documentElement.scrollWidth,
        scroll: wide.map((each) => each.scrollWidth > each.clientWidth),
        start: box("math").left,
        cell: box("td").width,
        bracket: box(":scope > :last-child mo").height / box("mtable").height,
      };
    }"""
    size = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 700})
    found = page.evaluate(measure, text)
    page.set_viewport_size(size)
    assert (found["page"], found["scroll"]) == (360, [True] * 3)
    assert found["start"] >= 0 and found["cell"] > 140 and found["bracket"] > 0.8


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
