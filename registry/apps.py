from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "registry"

    def ready(self) -> None:
        from accounts import hooks
        from registry.ownership import maintainers, people

        hooks.enrol = maintainers.enrol
        hooks.has_retired = people.has_retired
