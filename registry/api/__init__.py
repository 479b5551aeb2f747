from registry.api.repositories import (
    NamedRepositoryViews,
    RepositoryInput,
    RepositorySerializer,
    RepositoryViews,
    TargetInput,
    UrlInput,
)

__all__ = [
    "NamedRepositoryViews",
    "RepositoryInput",
    "RepositorySerializer",
    "RepositoryViews",
    "TargetInput",
    "UrlInput",
]
