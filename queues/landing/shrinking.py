"""Each culprit cuts a quarter off the batch and the window, and each pass undoes one such cut."""

_KEPT = 0.75
_SMALLEST_WINDOW = 3
# The window is cut so often even where there are no batches to cut.
_WINDOW_CUTS = 3


def batch_now(batch: int, cuts: int) -> int:
    return max(int(batch * _KEPT**cuts), 1)


def window_now(window: int, cuts: int) -> int:
    return max(int(window * _KEPT**cuts), min(window, _SMALLEST_WINDOW))


def after_failure(batch: int, cuts: int) -> int:
    return cuts + (batch_now(batch, cuts) > 1 or cuts < _WINDOW_CUTS)
