"""Hooks for schemathesis: have it reach rows that exist, and name no remote but the test's."""

import json
import os
import random

import schemathesis

KNOWN = json.loads(os.environ["KNOWN"])
_dice = random.Random(0)


@schemathesis.hook
def before_call(_context, case, _options):
    is_real = _dice.random() < 0.8
    kind = case.path.split("/")[3]
    ids = {"id": KNOWN["ids"].get(kind), "name": "plain", "handle": "lead"}
    for name in case.path_parameters or ():
        if is_real:
            case.path_parameters[name] = ids[name]
    for name, value in KNOWN["fields"].items() if isinstance(case.body, dict) else ():
        if isinstance(case.body.get(name), type(value)) and (is_real or name == "url"):
            case.body[name] = value
