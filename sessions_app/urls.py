from django.urls import path, re_path

from .web import cards, conversations, files, health, metrics, openapi, sessions
from .web.dialects import urls as dialects
from .web.pages import urls as pages

app_name = "unbroken"

urlpatterns = [
    path("sessions", sessions.sessions_view, name="sessions"),
    path("sessions/<session_id>/stream", sessions.stream_view, name="stream"),
    path("sessions/<session_id>", sessions.session_view, name="session"),
    path("sessions/<session_id>/approvals/<call_id>", sessions.approval_view, name="approval"),
    path("sessions/<session_id>/inputs/<request_id>", sessions.input_view, name="input"),
    path("sessions/<session_id>/cards/<data_id>", cards.card_view, name="card"),
    path("sessions/<session_id>/feedback", sessions.feedback_view, name="feedback"),
    path("healthz", health.healthz, name="healthz"),
    *conversations.urlpatterns,
    *files.urlpatterns,
    *dialects.urlpatterns,
    *metrics.urlpatterns,
    *openapi.urlpatterns,
    *pages.urlpatterns,
    re_path(r"^(?:sessions|conversations)/", sessions.unknown_view),
]
