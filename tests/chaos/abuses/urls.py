"""The host project's own views, beside the bundled ones."""

import time

from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse
from django.urls import include, path

from sessions_app import api


@transaction.atomic
def cancel_and_dawdle(request, session_id):
    api.get(session_id, user=User.objects.get(username="alice")).cancel()
    time.sleep(15)
    return HttpResponse()


def delete_alice(request):
    User.objects.get(username="alice").delete()
    return HttpResponse()


urlpatterns = [
    path("host/cancel/<session_id>", cancel_and_dawdle),
    path("host/delete-alice", delete_alice),
    path("", include("config.urls")),
]
