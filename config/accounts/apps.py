from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = str(__package__)
    default_auto_field = "django.db.models.BigAutoField"
