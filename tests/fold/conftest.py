import pytest

from tests.page.modules import module_page


@pytest.fixture(scope="module")
def reducer_page(chromium):
    page = module_page(chromium)
    page.evaluate("async () => { Object.assign(window, await import('/static/sessions_app/reducer.js')) }")
    return page
