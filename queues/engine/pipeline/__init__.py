"""Gate, stage and verify a change. The layers above the engine call this package."""
