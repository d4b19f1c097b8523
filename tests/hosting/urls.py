from django.conf.urls.i18n import i18n_patterns
from django.urls import include, path

from config.urls import urlpatterns as bundled

from .desk import own_view

urlpatterns = [
    path("own/", own_view),
    *bundled,
    *i18n_patterns(path("ai/", include("sessions_app.urls", namespace="translated"))),
]
