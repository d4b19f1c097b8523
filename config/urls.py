from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("sessions_app.urls")),
    path("accounts/", include(f"{__package__}.accounts.urls")),
    path("admin/", admin.site.urls),
]
