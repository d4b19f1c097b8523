from django.contrib import admin
from django.urls import include, path

from .accounts.urls import admin_urlpatterns

urlpatterns = [
    path("", include("sessions_app.urls")),
    path("accounts/", include(f"{__package__}.accounts.urls")),
    path("admin/", include(admin_urlpatterns)),
    path("admin/", admin.site.urls),
]
