"""The kinds of namespace. docs/extending.md says how to write another."""

from queues.engine.kinds.registry import KINDS

__all__ = ["KINDS"]
