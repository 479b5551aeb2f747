from queues.engine.kinds.alembic.namespace import AlembicNamespace
from queues.engine.kinds.base import Namespace
from queues.engine.kinds.counter.namespace import CounterNamespace
from queues.engine.kinds.django.namespace import DjangoNamespace
from queues.engine.kinds.drizzle.namespace import DrizzleNamespace
from queues.engine.kinds.exclusive import ExclusiveNamespace
from queues.engine.kinds.generated.namespace import GeneratedNamespace
from queues.engine.kinds.prisma import PrismaNamespace
from queues.engine.kinds.sequence.namespace import SequenceNamespace
from queues.engine.kinds.sql import SqlNamespace

# Where two detect the same folder, the earlier one has it.
_IN_ORDER: list[type[Namespace]] = [
    DrizzleNamespace,
    PrismaNamespace,
    DjangoNamespace,
    AlembicNamespace,
    SqlNamespace,
    SequenceNamespace,
    CounterNamespace,
    GeneratedNamespace,
    ExclusiveNamespace,
]
KINDS: dict[str, type[Namespace]] = {kind.kind: kind for kind in _IN_ORDER}
