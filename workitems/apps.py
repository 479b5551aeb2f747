from importlib import import_module

from django.apps import AppConfig


class WorkItemsConfig(AppConfig):
    name = "workitems"
    verbose_name = "Work"

    def ready(self) -> None:
        import_module("workitems.receivers")
