"""Exported Markdown, as a previewer that allows HTML reads it."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from sessions_app.files.names import file_name
from sessions_app.web.pages.safe_markdown import escaped, fenced, harmless

previewed = MarkdownIt("commonmark").enable("table").render


def exported(text):
    return "".join(harmless(text))


@pytest.mark.parametrize(
    "text",
    [
        "Use **this**:\n```java\nList<String> names;\n```\nDone.",
        "A `List<String>`, `vec![1]` and [a link](https://example.com/a), then ``<img src=`x`>``.",
        '1. First:\n   ```html\n   <img src="a.png">\n   \n   ```\n2. Then',
        "> ~~~\n> <b>\n> ~~~",
        "````md\n```\n<b>\n```\n````",
        "| a |\n|-|\n| 1<br>2 `Map<K, V>` |",
        "If a < b, see <https://example.com/a>.\n\n$$\nx^2\n$$",
    ],
)
def test_ordinary_markdown_stays_as_it_is(text):
    assert exported(text) == exported(text.replace("\n", "\r\n")) == f"{text}\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("**A** List<String>", "<p><strong>A</strong> List&lt;String&gt;</p>"),
        ("![c](/a)", "<p>![c](/a)</p>"),
        ("$5 for `<b>`", "<p>$5 for <code>&lt;b&gt;</code></p>"),
        ("$a<b$", "<p>$a&lt; b$</p>"),
        ("- a\n  - b\n    ```\n    <b>", "<pre><code>&lt;b&gt;\n</code></pre>"),
    ],
)
def test_the_rest_reads_as_it_was_written(text, shown):
    assert shown in previewed(exported(text))


BAITS = ["<img src=x>", "![a](x)", "<img\nsrc=x>", "<style>"]
SCRAPS = [
    *(
        "\n",
        "\n",
        "\n",
        "\n\n",
        "\r",
        " ",
        "  ",
        "    ",
        "\t",
        "> ",
        ">",
        "- ",
        "1. ",
        "2. ",
        "a",
        "\\",
        "|",
        "!",
    ),
    *("`", "`", "``", "```", "\n```", "````", "~~~", "$$", "[", "]", "[a](", ")", ' "', "<", "<br>", "<div>"),
    *("\n|a|b|\n|-|-|\n", "[a]: ", "<https://a", "https://a", "<!--", "# ", "---", *BAITS),
]


def test_nothing_fetches_and_nothing_swallows_what_follows():
    for seed in range(3000):
        chance = random.Random(seed)
        text = "".join(chance.choices(SCRAPS, k=chance.randint(2, 24)))
        html = previewed(f"# {escaped(text)}\n\n{exported(text)}\n## Next\n\n{fenced(text, 'text')}")
        assert not re.search("<img|<style|<div|<!--", html), text
        assert "<h2>Next</h2>" in html, text


@pytest.mark.parametrize(
    "scrap", ["`", "`a", "a`` `", "~", "<", "![", "](", "://", "> ", "$$\n", "```\n", "\\"]
)
def test_a_run_of_one_scrap_ends_and_stays_in_proportion(scrap):
    """A quadratic pass over any of these would take minutes, and meet the suite's time limit."""
    run = scrap * (300_000 // len(scrap))
    for text in (run, f"{run} `", f"a{run}"):
        assert len(exported(text)) + len(fenced(text, "")) < 8 * len(text)


@pytest.mark.parametrize("title", ["नमस्ते दुनिया", "สวัสดีครับ", "می‌خواهم", "C++ 和 C#", "Crème brûlée 🍮"])
def test_a_title_in_any_script_is_a_file_name(title):
    assert file_name(title) == title


def test_a_file_name_is_safe_and_fits():
    assert file_name('../a\\b:"c"\r\n\u202egpj.') == "a b c gpj"
    assert file_name("好" * 200) == "好" * 80
