"""`land` rewords the engine's hints, so it is held to every sentence that the engine has."""

import ast
import re

from factoryops.cli.checkout.landing.wording import _REWORDINGS, for_a_checkout
from queues.engine.findings import Finding
from tests.support.emitted_codes import ROOT

# A checkout has no sandbox, and no contract.
ONLY_ON_A_SERVER = ("confinement.py", "contract")


def reworded(hint):
    return for_a_checkout(Finding("conflict", "", hint)).hint


def sentences(node):
    match node:
        case ast.Expr(ast.Constant()):
            pass
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in parts)
        case _:
            yield from (text for child in ast.iter_child_nodes(node) for text in sentences(child))


def test_no_hint_is_left_speaking_of_a_queue_and_no_rewording_is_dead():
    paths = (p for p in ROOT.glob("queues/engine/**/*.py") if not {*p.parts} & {*ONLY_ON_A_SERVER})
    texts = [text for path in paths for text in sentences(ast.parse(path.read_text()))]
    hints = [f" {text}" for text in texts if text.endswith(".") or "SANDBOX_PATHS" in text]
    of_a_queue = re.compile(r"\b[Ss]ubmit\b|entry (then )?tries|`git fetch`|--waive|secret set")

    assert [text for text in map(reworded, hints) if of_a_queue.search(text)] == []
    stages = [f" Install it{hint}" for hint in hints]
    for pattern, words in _REWORDINGS.items():
        assert any(re.search(pattern, hint) for hint in stages), pattern
        stages = [re.sub(pattern, words, hint) for hint in stages]


def test_a_command_keeps_the_users_own_words():
    hint = "Run `git fetch` and `./test 'the worker' 'submit again'`, then push and submit again."

    assert reworded(hint) == (
        "On the branch, run `./test 'the worker' 'submit again'`, then land it again."
    )
