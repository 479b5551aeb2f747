"""Who is acting, and what they may do."""

from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Model, QuerySet

from accounts.errors import NotAllowed
from accounts.models import Role, Token, User

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Actor:
    # None is the service itself.
    user: User | None
    role: Role
    # Empty for all of them.
    repositories: frozenset[str] = frozenset()

    @classmethod
    def of_token(cls, token: Token) -> "Actor":
        return cls(token.user, token.role_now, frozenset(token.repositories))

    @classmethod
    def of_user(cls, user: User) -> "Actor":
        return cls(user, user.role_now)

    @property
    def name(self) -> str:
        # No account's name can hold brackets.
        return self.user.username if self.user else "(factoryops)"

    @property
    def account(self) -> User:
        assert self.user is not None, "only an account can do this"
        return self.user

    def has(self, role: Role) -> bool:
        return self.role.includes(role)

    def reaches(self, repository: str) -> bool:
        return not self.repositories or repository in self.repositories

    def require(self, role: Role, *, to: str, repository: str | None = None) -> None:
        if not self.has(role):
            raise NotAllowed(
                f"It takes the role {role} to {to}, and {self.name} acts as {self.role}.",
                f"Ask an administrator to run `factoryops token create NAME --role {role}`.",
            )
        if repository is not None and not self.reaches(repository):
            raise NotAllowed(f"This token is limited to {', '.join(sorted(self.repositories))}.")

    def visible(self, rows: QuerySet[Row], repository_name: str) -> QuerySet[Row]:
        """Narrow `rows` to this actor's repositories, given the lookup that leads to their name."""
        if not self.repositories:
            return rows
        return rows.filter(**{f"{repository_name}__in": self.repositories})


SERVICE = Actor(None, Role.ADMIN)
