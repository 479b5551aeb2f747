"""What would let a chain of migrations run, told from how it fails."""

import re

from queues.engine.proof.replay.protocol import Failure

_CURES = {
    r'role "([^"]+)" does not exist': 'CREATE ROLE "{}";',
    r'schema "([^"]+)" does not exist': 'CREATE SCHEMA "{}";',
    r"function ([\w.]+\([^)]*\)) does not exist": (
        "CREATE FUNCTION {} RETURNS uuid LANGUAGE sql AS 'SELECT NULL::uuid';"
    ),
    r'relation "(\w+\.\w+)" does not exist': "CREATE TABLE {} (id uuid PRIMARY KEY);",
    r'publication "([^"]+)" does not exist': 'CREATE PUBLICATION "{}";',
}


def bootstrap_hint(failure: Failure) -> str | None:
    """None unless it lacks something that a hosting platform may provide."""
    for pattern, cure in _CURES.items():
        if lacking := re.search(pattern, failure.error):
            types = " Correct its types if need be." * ("uuid" in cure)
            return (
                "If your platform provides that, add this to an SQL file, and name the file as "
                f"`bootstrap` in the namespace's table: `{cure.format(lacking[1])}`{types}"
            )
    return None


def transaction_hint(failure: Failure) -> str | None:
    """None unless it fails only because its tool runs it in a transaction."""
    if "unsafe use of new value" in failure.error:
        return "A new enum value must be committed first. Use it in a later migration."
    if "within a transaction" in failure.error or "inside a transaction" in failure.error:
        return (
            "Your tool runs this migration in a transaction. Give that statement a migration of "
            "its own, and turn the transaction off there, as with `-- +goose NO TRANSACTION`."
        )
    return None
