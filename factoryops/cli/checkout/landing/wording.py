"""The engine's hints are written for a queue with a remote and workers. `land` has neither."""

import re
from dataclasses import replace

from queues.engine.findings import Finding

# What stands between backticks is a command, and holds the user's own names.
_OUTSIDE_COMMANDS = r"(?=[^`]*(?:`[^`]*`[^`]*)*$)"
# In this order.
_REWORDINGS = {
    r"Run `git fetch`(?:,| and) ": "On the branch, run ",
    r"Push what mends it": "Commit what mends it",
    r"then push and submit again": "then land it again",
    r"(?:push and )?submit again": "land it again",
    r"(?<=\w), land it again": ", and land it again",
    r"Submit a ": "Land a ",
    r"submit (it as it is|that)": r"land \1",
    r"Th(?:e|is) entry (?:then )?tries again": "Then land the branch again",
    r" An administrator can instead submit with .*": "",
    r"An administrator lands that with .*": "Only a server's administrator can land that.",
    r"An administrator gives `setup` its token, .*": "Export its token, and land the branch again.",
    r"For private packages, run `factoryops secret set NAME`": "Export a private package's token",
    r" on the worker, and name its folder in \w+": " on your PATH",
    r"the worker(?:'s machine)?": "this machine",
}


def for_a_checkout(finding: Finding) -> Finding:
    hint = finding.hint
    for pattern, words in _REWORDINGS.items():
        hint = re.sub(pattern + _OUTSIDE_COMMANDS, words, hint)
    return replace(finding, hint=hint)
