"""Have the replay program carry out a trial in the sandbox, where it sees nothing but the SQL."""

import importlib.util
import json
import secrets
import sys
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

import queues
from queues.engine.findings import Unavailable
from queues.engine.proof.binaries import INSTALL_HINT, postgres_folders
from queues.engine.proof.replay.protocol import OUTCOME_FILE, TRIAL_FILE, Outcome, Trial
from queues.engine.workbench import Workbench
from queues.engine.workspace import failure, remove_folder

_OUTCOME = TypeAdapter(Outcome)
_START = "import sys; sys.path += {!r}; from queues.engine.proof.replay.trial import main; main()"


def run_trial(trial: Trial, bench: Workbench) -> Outcome:
    package = Path(queues.__file__).parent
    driver = importlib.util.find_spec("psycopg")
    libraries = [Path(driver.origin).parent.parent] if driver and driver.origin else []
    programs = [Path(sys.prefix), Path(sys.base_prefix), package, *libraries]
    argv = [sys.executable, "-I", "-c", _START.format(list(map(str, [package.parent, *libraries])))]
    # In /tmp, because a socket's path must be short. In the sandbox, that is a /tmp of its own.
    cluster = Path(f"/tmp/factoryops-proof-{secrets.token_hex(8)}")
    if trial.engine == "postgresql":
        if not (folders := postgres_folders()):
            raise Unavailable("The proof needs PostgreSQL's server programs.", INSTALL_HINT)
        programs.append(folders[0].parent)
        argv += [str(folders[0]), str(cluster)]

    with replace(bench.runner, env={}, network=False).workspace() as workspace:
        workspace.write(TRIAL_FILE, json.dumps(asdict(trial)).encode())
        try:
            result = workspace.run(argv, title="proof on a scratch database", programs=programs)
        finally:
            remove_folder(cluster)
        written = workspace.read(OUTCOME_FILE)
    hint = "Run `factoryops check` to see which SQL is at fault."
    if result.was_stopped:
        raise failure(result, what="The proof", code="migration_failed", hint=hint)
    try:
        outcome = _OUTCOME.validate_json(written or b"")
    except ValidationError:
        outcome = Outcome(outage=f"It {result.ending}.\n{result.excerpt()}")
    if outcome.outage:
        message = f"The scratch database did not work. {outcome.outage}"
        raise Unavailable(message, "Run `factoryops doctor` on that machine.")
    for failed in (outcome.history_failure, outcome.upgrade_failure):
        if failed and failed.is_missing_feature:
            raise Unavailable(
                f"This machine's {outcome.server} lacks something that the SQL needs: {failed}",
                "Install that extension there, or set FACTORYOPS_POSTGRES_BIN to a build with it.",
            )
    return outcome
