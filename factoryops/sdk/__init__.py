"""The typed client. The command line, the MCP server and `Agent` reach the API only through it.

Each module has one family of routes, with the types of their answers. No Django here.
"""

from factoryops.client import Client
from factoryops.sdk.accounts import Events, Subscriptions, Tokens
from factoryops.sdk.entries import Entries
from factoryops.sdk.maintainers import Maintainers
from factoryops.sdk.ownership import Areas, Codeowners, OwnerRows
from factoryops.sdk.queues import Queues
from factoryops.sdk.repositories import Repositories
from factoryops.sdk.reservations import Reservations
from factoryops.sdk.sweeps import Findings, Sweeps
from factoryops.sdk.work_items import WorkItems


class Api(Client):
    """A refusal raises `CannotRun`, which has the API's `code`, `hint` and `retryable`."""

    def __init__(self, url: str, token: str) -> None:
        super().__init__(url, token)
        self.repositories = Repositories(self)
        self.queues = Queues(self)
        self.entries = Entries(self)
        self.reservations = Reservations(self)
        self.work_items = WorkItems(self)
        self.maintainers = Maintainers(self)
        self.areas = Areas(self)
        self.owner_rows = OwnerRows(self)
        self.codeowners = Codeowners(self)
        self.findings = Findings(self)
        self.sweeps = Sweeps(self)
        self.events = Events(self)
        self.subscriptions = Subscriptions(self)
        self.tokens = Tokens(self)
