from queues.engine.kinds.base import Namespace
from queues.engine.kinds.drizzle.namespace import DrizzleNamespace

KINDS: dict[str, type[Namespace]] = {DrizzleNamespace.kind: DrizzleNamespace}
