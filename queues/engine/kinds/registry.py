"""Find the kinds: the built-in ones, then those that installed packages offer."""

import inspect
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from operator import attrgetter
from pkgutil import resolve_name

from queues.engine.findings import Unavailable, listing
from queues.engine.kinds.base import Namespace

ENTRY_POINT_GROUP = "factoryops.kinds"

# Not in our own metadata, since a checkout runs without being installed.
# Where two kinds detect the same folder, the earlier one has it.
_BUILT_IN = {
    "drizzle": "drizzle.namespace:DrizzleNamespace",
    "prisma": "prisma.namespace:PrismaNamespace",
    "django": "django.namespace:DjangoNamespace",
    "alembic": "alembic.namespace:AlembicNamespace",
    "code": "code.namespace:CodeNamespace",
    "sql": "sql.namespace:SqlNamespace",
    "sequence": "sequence.namespace:SequenceNamespace",
    "counter": "counter.namespace:CounterNamespace",
    "version": "version.namespace:VersionNamespace",
    "generated": "generated.namespace:GeneratedNamespace",
    "exclusive": "exclusive:ExclusiveNamespace",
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
    """By name. It loads at first use, because a plug-in imports this package in turn."""

    def load(self) -> None:
        """Raise now for a broken plug-in, and not in the middle of some work."""
        _ = self._kinds

    def __getitem__(self, name: str) -> type[Namespace]:
        return self._kinds[name]

    def __setitem__(self, name: str, kind: type[Namespace]) -> None:
        self._kinds[name] = kind

    def __delitem__(self, name: str) -> None:
        del self._kinds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)

    @cached_property
    def _kinds(self) -> dict[str, type[Namespace]]:
        kinds = {name: resolve_name(f"{__package__}.{path}") for name, path in _BUILT_IN.items()}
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
