from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from . import views

urlpatterns = [
    path("", views.tickets, name="tickets"),
    path("tickets/<int:pk>/", views.ticket, name="ticket"),
    path("articles/<int:pk>/", views.article, name="article"),
    path("approvals/", views.approvals, name="approvals"),
    path("login/", LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("ai/", include("sessions_app.urls")),
    path("admin/", admin.site.urls),
]
