"""Importing each module registers its pages."""

from registry.admin import areas, codeowners_files, maintainers, owner_rows, repositories, sweeps

__all__ = ["areas", "codeowners_files", "maintainers", "owner_rows", "repositories", "sweeps"]
