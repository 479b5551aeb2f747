from queues.engine.kinds.base import Namespace
from queues.engine.kinds.drizzle.namespace import DrizzleNamespace
from queues.engine.kinds.sql import SqlNamespace

# Where two detect the same folder, the earlier one has it.
KINDS: dict[str, type[Namespace]] = {kind.kind: kind for kind in (DrizzleNamespace, SqlNamespace)}
