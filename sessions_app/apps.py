from django.apps import AppConfig, apps
from django.contrib.auth import get_user_model, user_logged_in, user_logged_out
from django.core.signals import setting_changed
from django.db.models.signals import pre_delete


class SessionsAppConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Unbroken"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks
        from .store import poolers, search, subjects, word_index  # noqa: F401 (they receive signals)
        from .store.deleted_users import forget_user  # with it comes `store.db`, which sets up connections
        from .web import sign_ins

        checks.register()
        user_logged_in.connect(sign_ins.adopt_guests_conversations)
        user_logged_out.connect(sign_ins.tell_pages_of_sign_out)
        subjects.watch()
        setting_changed.connect(subjects.watch)
        users = get_user_model()._meta.concrete_model
        for model in apps.get_models():
            if model._meta.concrete_model is users:  # a proxy sends the signal in its own name
                pre_delete.connect(forget_user, model)
