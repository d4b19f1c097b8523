"""Settings and URLs of the bundled project, with pages that stand for a host's own."""

import os
from pathlib import Path

from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path

from config.settings import *  # noqa: F403

ROOT_URLCONF = __name__
CSRF_USE_SESSIONS = "IN_SESSION" in os.environ
TEMPLATES[0]["DIRS"].append(Path(__file__).parent / "templates")  # noqa: F405

PAGE = """{% load unbroken %}<!doctype html><html lang="en"><title>Shop</title>
<style>p, button { color: rgb(200, 0, 0); font-size: 30px }</style>
<script>window.htmx = "the host's own"</script>
<p id="own">Orders</p><button id="own-button" hx-get="/healthz">Track</button><table><tr><td>1</table>
{% for id in answers %}{% unbroken_answer id %}{% endfor %}
{% if with_chat %}{% unbroken_chat conversation_id %}{% endif %}
"""


def host_page(request):
    shown = {"answers": request.GET.getlist("answer"), "with_chat": "chat" in request.GET}
    shown["conversation_id"] = request.GET.get("chat")
    return HttpResponse(Template(PAGE).render(RequestContext(request, shown)))


def any_page(request):
    """Renders the template that a test sends, as a host's view would its own."""
    request.csp_nonce = "abc123"  # as django-csp's middleware sets it
    page = "{% load unbroken %}<!doctype html><html lang=en><title>Shop</title>" + request.GET["template"]
    response = HttpResponse(Template(page).render(RequestContext(request)))
    if policy := request.GET.get("policy"):
        response["Content-Security-Policy"] = policy
    return response


def __getattr__(name):
    # On demand, because the project's URLs cannot be imported while its settings are.
    if name != "urlpatterns":
        raise AttributeError(name)
    return [path("host", host_page), path("any", any_page), path("", include("config.urls"))]
