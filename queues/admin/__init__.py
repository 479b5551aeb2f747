from queues.admin import entries, queues, reservations

__all__ = ["entries", "queues", "reservations"]
