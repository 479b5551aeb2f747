"""Notice a change that passes by deleting or skipping tests."""

from queues.engine.pipeline.removed_tests.comparing import RemovedTests, findings

__all__ = ["RemovedTests", "findings"]
