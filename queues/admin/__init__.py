from queues.admin import entries, pauses, queues, reservations

__all__ = ["entries", "pauses", "queues", "reservations"]
