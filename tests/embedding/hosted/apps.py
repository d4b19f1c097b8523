from importlib import import_module

from django.apps import AppConfig


class Hosted(AppConfig):
    name = __package__

    def ready(self):
        import_module(f"{self.name}.receivers")
        import_module("shop.receivers")
