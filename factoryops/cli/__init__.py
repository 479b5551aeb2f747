import atexit
import gc
import io
import sys
import warnings

from factoryops import garbage


def main() -> None:
    # More objects than a short command makes in all.
    garbage.collect_less_often(after=200_000)
    # Or Python's last search for cycles takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    # httpx would import its own command line, with click and pygments. It does without if it must.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # A terminal that cannot show a character is no reason to fail.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_where, **_line: f"warning: {message}\n"
    # Imported late, so that importing one command does not load them all.
    from factoryops.cli.app import app

    app(prog_name="factoryops")
