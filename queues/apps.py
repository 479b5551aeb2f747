from django.apps import AppConfig


class QueuesConfig(AppConfig):
    name = "queues"

    def ready(self) -> None:
        from queues.landing.work import LandingHandlers
        from workitems import hooks

        hooks.landing = LandingHandlers()
