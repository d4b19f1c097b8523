"""The page's scripts and templates in Chromium, without a server."""

import re
from urllib.parse import urlsplit

from django.template.loader import render_to_string

from tests.support.site import ROOT

ADDRESS = "http://127.0.0.1/"


def module_page(chromium):
    """A page with one empty answer. Every request is answered from the checkout, and listed in `asked`."""
    names = ("styles", "parts", "answer")
    body = "".join(render_to_string(f"sessions_app/{name}.html") for name in names)
    page = chromium.new_page()
    page.asked = []

    def serve(route):
        page.asked.append(route.request.url)
        path = urlsplit(route.request.url).path
        if path.startswith("/static/"):
            route.fulfill(path=ROOT / re.sub(r"/v-\w+", "", path)[1:])
        else:
            html = f'<!doctype html><meta charset="utf-8"><body class="unbroken">{body}'
            route.fulfill(body=html, content_type="text/html")

    page.route("**/*", serve)
    page.goto(ADDRESS)
    return page
