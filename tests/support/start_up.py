"""What the start of commands is tested and measured on."""

import json

from factoryops.demo.shop import PROJECT

# One from each module of commands that only call a server.
SERVER_COMMANDS = (
    *("status", "report", "events", "repo list", "secret list", "work list", "reserve list"),
    *("owners rows", "area list", "maintainer list", "sweep list", "notify list", "token list"),
)

_KIT_CONFIG = {"dialect": "postgresql", "schema": "schema.ts", "out": "drizzle"}

# With no config, so that every kind that may be there has to look.
CHECKOUTS = {
    "SQL": {"migrations/0001_start.sql": "SELECT 1;\n"},
    "Drizzle": {
        **{name: (PROJECT / name).read_text() for name in ("package.json", "package-lock.json")},
        "drizzle.config.json": json.dumps(_KIT_CONFIG),
        "schema.ts": "",
    },
}
