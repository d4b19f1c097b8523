"""Sources as tools and servers give them."""

from urllib.parse import urljoin, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.protocol.citations import Rewriter
from sessions_app.protocol.sources import Source, safe
from tests.support.model_server import DONE, STOP, chunk

PIECES = [
    "javascript:",
    "data:",
    "http:",
    "HTTPS:",
    "/",
    "\\",
    "\t",
    "\n",
    "\0",
    " ",
    "\ufeff",
    "a.b",
    "ſ",
    "文",
]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_an_address_is_a_web_link_or_none(url):
    source = safe(Source("", url))
    assert source.title
    assert safe(source) == source
    if source.url.startswith("/"):
        assert urlsplit(urljoin("https://site/", source.url.replace("\\", "/"))).netloc == "site"
    else:
        assert source.url.lower().partition("//")[0] in ("", "http:", "https:")


@pytest.mark.parametrize(
    ("url", "link"),
    [
        (" https://例子.cn/a b\r\n", "https://例子.cn/a%20b"),
        ("/help/1#a", "/help/1#a"),
        ("//a.b", ""),
        (None, ""),
    ],
)
def test_addresses_as_hosts_write_them(url, link):
    assert safe(Source(" Two\r\nlines ", url)) == Source("Two lines", link)


@given(
    st.lists(st.sampled_from(["[", "]", "[1]", "2", ", ", "`", "```", "\n", "a", "【", "】"]), max_size=12)
)
def test_citations_are_found_alike_wherever_the_text_is_cut(pieces):
    text, cut = "".join(pieces), Rewriter("<{}>".format)
    whole = Rewriter("<{}>".format).feed(text, last=True)
    assert "".join(map(cut.feed, text)) + cut.feed("", last=True) == whole
    assert whole.replace("<", "").replace(">", "") == text


def listed(answer):
    return [(each["sourceId"], each["title"], each["url"], each.get("snippet")) for each in answer["sources"]]


def test_annotations_become_sources_once_each(alice, model):
    pages = [
        {"url": "https://a.example/", "title": "A", "content": "About A", "start_index": 0, "end_index": 1},
        {"url": "https://a.example/", "title": "A", "start_index": 2, "end_index": 3},
        {"url": "javascript:alert(1)", "title": None},
    ]
    annotations = [*({"type": "url_citation", "url_citation": page} for page in pages), {"type": "file"}, 7]
    answer = alice.answer(
        alice.create(model.script(["Yes.", chunk({"annotations": annotations}), STOP, DONE]))
    )
    assert listed(answer) == [
        ("1", "A", "https://a.example/", "About A"),
        ("2", "javascript:alert(1)", "", None),
    ]


def test_numbered_citations_keep_the_numbers_of_the_text(alice, model):
    urls = ["https://a.example/", "https://a.example/", "https://b.example/"]
    results = [{"url": urls[2], "title": "B", "snippet": "About B"}]
    script = [
        chunk({"content": "So [3]"}, citations=urls),
        chunk({"content": "."}, citations=urls, search_results=results),
    ]
    answer = alice.answer(alice.create(model.script([*script, STOP, DONE])))
    assert (answer["text"], listed(answer)[2]) == ("So [3].", ("3", "B", urls[2], "About B"))
