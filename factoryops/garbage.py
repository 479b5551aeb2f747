import gc


def collect_less_often() -> None:
    """By default Python searches for cycles after every 700 new objects, also while importing."""
    gc.set_threshold(50_000)
