from queues.admin import entries, queues

__all__ = ["entries", "queues"]
