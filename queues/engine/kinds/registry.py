"""Find the kinds: the built-in ones, then those that installed packages offer."""

import inspect
from collections.abc import Iterable, Iterator, MutableMapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from operator import attrgetter
from pkgutil import resolve_name
from typing import NamedTuple

from queues.engine.findings import Unavailable, listing
from queues.engine.kinds.base import Namespace

ENTRY_POINT_GROUP = "factoryops.kinds"


class _BuiltIn(NamedTuple):
    source: str
    # It detects nothing in a tree none of whose paths holds one of these.
    signs: tuple[str, ...] = ()


_ANY_PATH = ("",)

# Not in our own metadata, since a checkout runs without being installed.
# Where two kinds detect the same folder, the earlier one has it.
_BUILT_IN = {
    "drizzle": _BuiltIn("drizzle.namespace:DrizzleNamespace", (".json", "drizzle")),
    "prisma": _BuiltIn("prisma.namespace:PrismaNamespace", ("prisma", "migration_lock.toml")),
    "django": _BuiltIn("django.namespace:DjangoNamespace", (".py",)),
    "alembic": _BuiltIn("alembic.namespace:AlembicNamespace", (".py",)),
    "code": _BuiltIn("code.namespace:CodeNamespace", ("js", "ts", ".php")),
    "sql": _BuiltIn("sql.namespace:SqlNamespace", _ANY_PATH),
    "sequence": _BuiltIn("sequence.namespace:SequenceNamespace", _ANY_PATH),
    "counter": _BuiltIn("counter.namespace:CounterNamespace"),
    "version": _BuiltIn("version.namespace:VersionNamespace"),
    "generated": _BuiltIn("generated.namespace:GeneratedNamespace", ("lock", "shrinkwrap", ".sum")),
    "exclusive": _BuiltIn("exclusive:ExclusiveNamespace"),
}


class BrokenPlugin(Unavailable):
    """It is never skipped: what it would have detected would land unchecked."""

    def __init__(self, plugin: EntryPoint, problem: str) -> None:
        package = _package_of(plugin)
        super().__init__(
            f"The kind `{plugin.name}`, from the package {package}, cannot be used: {problem}",
            f"Correct or uninstall {package}, then start FactoryOps again.",
            code="broken_plugin",
        )


class KindRegistry(MutableMapping[str, type[Namespace]]):
    """By name. It loads at first use, because a plug-in imports this package in turn.

    A built-in kind is imported only when it is asked for, so that commands start quickly.
    """

    def load(self) -> None:
        """Import them all, and raise for a broken plug-in now, not in the middle of some work."""
        list(self.values())

    def likely_among(self, paths: Iterable[str]) -> Iterator[type[Namespace]]:
        """In order, leaving out those that cannot detect anything in a tree of these paths."""
        joined = "\0".join(paths)
        for name, kind in self._kinds.items():
            if not isinstance(kind, _BuiltIn) or any(sign in joined for sign in kind.signs):
                yield self[name]

    def __getitem__(self, name: str) -> type[Namespace]:
        kind = self._kinds[name]
        return resolve_name(f"{__package__}.{kind.source}") if isinstance(kind, _BuiltIn) else kind

    def __setitem__(self, name: str, kind: type[Namespace]) -> None:
        self._kinds[name] = kind

    def __delitem__(self, name: str) -> None:
        del self._kinds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)

    @cached_property
    def _kinds(self) -> dict[str, type[Namespace] | _BuiltIn]:
        kinds: dict[str, type[Namespace] | _BuiltIn] = {**_BUILT_IN}
        providers = dict.fromkeys(kinds, "FactoryOps itself")
        # Sorted, so that every machine detects in the same order.
        for plugin in sorted(
            entry_points(group=ENTRY_POINT_GROUP), key=attrgetter("name", "value")
        ):
            if plugin.name in providers:
                raise BrokenPlugin(plugin, f"{providers[plugin.name]} has a kind of that name.")
            kinds[plugin.name], providers[plugin.name] = _load(plugin), _package_of(plugin)
        return kinds


def _load(plugin: EntryPoint) -> type[Namespace]:
    try:
        kind = plugin.load()
    except Exception as error:
        raise BrokenPlugin(plugin, f"importing {plugin.value} raised {error!r}.") from error
    if not (isinstance(kind, type) and issubclass(kind, Namespace)):
        raise BrokenPlugin(plugin, f"{plugin.value} is not a subclass of Namespace.")
    if getattr(kind, "kind", None) != plugin.name:
        raise BrokenPlugin(plugin, f'{plugin.value} must set `kind = "{plugin.name}"`.')
    if inspect.isabstract(kind):
        missing = listing(sorted(kind.__abstractmethods__))
        raise BrokenPlugin(plugin, f"{plugin.value} does not define {missing}.")
    return kind


def _package_of(plugin: EntryPoint) -> str:
    return plugin.dist.name if plugin.dist else plugin.module


KINDS = KindRegistry()
