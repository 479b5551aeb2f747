from importlib import import_module

from django.apps import AppConfig


class FactoryOpsConfig(AppConfig):
    name = "factoryops"

    def ready(self) -> None:
        # Here and not in __init__, so that the commands that need no server never load Celery.
        import_module("factoryops.celery")
