"""Every change to a work item, each with its audit event.

Locks are taken in this order: queues, the registry, the graph of prerequisites, an item.
"""
