from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "registry"

    def ready(self) -> None:
        from accounts import hooks
        from registry.ownership import maintainer_selectors, maintainers

        hooks.enrol = maintainers.enrol
        hooks.has_retired = maintainer_selectors.has_retired
