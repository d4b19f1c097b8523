import re

from tests.example.helpdesk import EXAMPLE
from tests.support.manual import blocks, text_of
from tests.support.site import ROOT


def test_the_page_on_tenants_quotes_the_example_whose_tests_run_that_code():
    quoted = blocks("how-to/many-tenants.md")
    assert quoted
    for _, name, code in quoted:
        assert code in (EXAMPLE / name).read_text()


def test_the_contents_list_every_page():
    docs = ROOT / "docs"
    pages = {str(page.relative_to(docs)) for page in docs.glob("**/*.md")} - {"README.md"}
    assert pages <= set(re.findall(r"\]\(([^)#]+)", text_of("README.md")))
