"""Which fields of a contract can be enforced. Only the queue, which lies above, can say."""

from collections.abc import Mapping
from typing import Any, Protocol

from django.conf import settings
from django.utils.module_loading import import_string

from registry.models import Repository


class ContractAssessor(Protocol):
    def assess(self, repository: Repository, document: Mapping[str, Any]) -> list[dict[str, str]]:
        """It asks the remote, so call it in no transaction."""


def contract_assessor() -> ContractAssessor:
    assessor: ContractAssessor = import_string(settings.CONTRACT_ASSESSOR)()
    return assessor
