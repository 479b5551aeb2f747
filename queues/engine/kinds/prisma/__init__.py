from queues.engine.kinds.prisma.namespace import PrismaNamespace

__all__ = ["PrismaNamespace"]
