from django.apps import AppConfig


class WorkItemsConfig(AppConfig):
    name = "workitems"
    verbose_name = "Work"

    def ready(self) -> None:
        from registry import hooks
        from workitems.services.retiring import LeaseHolder

        hooks.holders.append(LeaseHolder())
