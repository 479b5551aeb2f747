from django.apps import AppConfig


class QueuesConfig(AppConfig):
    name = "queues"

    def ready(self) -> None:
        from queues.ownership import QueueHolder, RegistryHandlers
        from queues.services.work import LandingHandlers
        from registry import hooks as registry_hooks
        from workitems import hooks

        hooks.landing = LandingHandlers()
        registry_hooks.landing = RegistryHandlers()
        registry_hooks.holders.append(QueueHolder())
