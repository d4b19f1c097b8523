from django.contrib import admin
from django.contrib.auth import views as auth
from django.urls import path
from django.views.generic import RedirectView
from django.views.i18n import set_language

from . import views
from .throttle import throttled

urlpatterns = [
    path("login/", views.with_policy(throttled(auth.LoginView.as_view())), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path("link/<secret>", views.sign_in_by_link, name="sign_in_link"),
    path("password/", views.with_policy(views.PasswordView.as_view()), name="password_change"),
    path("password/done/", auth.PasswordChangeDoneView.as_view(), name="password_change_done"),
    path("language/", set_language, name="set_language"),
]

# These go in front of the admin site's own.
admin_urlpatterns = [
    path("login/", throttled(admin.site.login)),
    path("password_change/", RedirectView.as_view(pattern_name="password_change")),
]
