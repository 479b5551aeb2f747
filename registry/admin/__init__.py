from registry.admin import areas, files, maintainers, rows, sweeps
from registry.admin.repositories import (
    RepositoryAdmin,
    RepositoryForm,
    TargetAdmin,
    TargetForm,
    UrlForm,
    target_field,
)

__all__ = [
    "RepositoryAdmin",
    "RepositoryForm",
    "TargetAdmin",
    "TargetForm",
    "UrlForm",
    "areas",
    "files",
    "maintainers",
    "rows",
    "sweeps",
    "target_field",
]
