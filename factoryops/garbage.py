import gc


def collect_less_often(after: int = 50_000) -> None:
    """By default Python searches for cycles after every 700 new objects, also while importing."""
    gc.set_threshold(after)
