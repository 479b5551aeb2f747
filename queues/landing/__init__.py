"""How an entry lands.

PostgreSQL holds all state. Whoever changes an entry first locks its queue's row (`scheduling`),
and on the way out the planner decides what is due. Workers do the slow parts with no transaction
open, under a fenced claim (`claims`).
"""
