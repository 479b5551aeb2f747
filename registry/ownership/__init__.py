"""Who answers for what.

Every change takes the registry's one lock (`changes.locked`). It comes after any queue's lock and
before any work item's.
"""
