"""How fast paths resolve to owners, beside the `codeowners` package on the same rules and paths.

Both are timed from the file's text to the last answer, in CPU seconds of this process.
"""

import random
import time
from collections.abc import Callable, Sequence
from typing import Annotated

import typer
from codeowners import CodeOwners

from registry.codeowners.files import parse
from registry.codeowners.matching import Matcher
from registry.codeowners.rules import Dialect

PATHS = 100_000
RULES = 5_000
LEAST_SPEEDUP = 10

_TOPS = ("apps", "docs", "libs", "packages", "services", "tools")
_COMMON = ("api", "config", "internal", "lib", "migrations", "models", "src", "test", "utils")
_EXTENSIONS = ("css", "go", "js", "json", "md", "py", "sql", "ts", "tsx", "yml")

# The line that decides a path, and its owners.
Answer = tuple[int | None, list[str]]


def monorepo(chance: random.Random) -> list[str]:
    words = ["".join(chance.choices("abcdefghiklmnoprstuvw", k=7)) for _ in range(8_000)]
    directories = [f"{chance.choice(_TOPS)}/{word}" for word in words[:1_000]]
    while len(directories) < PATHS // 7:
        name = chance.choice(chance.choice([_COMMON, words]))
        directories.append(f"{chance.choice(directories)}/{name}")
    paths: dict[str, None] = {}
    while len(paths) < PATHS:
        stem = chance.choice(["{}", "{}", "{}_{}", "{}.{}"]).format(*chance.sample(words, 2))
        paths[f"{chance.choice(directories)}/{stem}.{chance.choice(_EXTENSIONS)}"] = None
    return list(paths)


def pattern_for(path: str, chance: random.Random) -> str:
    directory, _, name = path.rpartition("/")
    package, folder = "/".join(path.split("/")[:2]), directory.rpartition("/")[2]
    word, extension = name[:7], name.rpartition(".")[2]
    anchored = {
        f"/{directory}/": 35,
        f"/{path}": 15,
        f"/{directory}/*.{extension}": 8,
        f"/{package}/**/{word}*": 7,
        f"{directory}/*": 5,
    }
    unanchored = {
        f"{folder}/": 8,
        name: 6,
        f"*{name[-11:]}": 6,
        f"**/{folder}/*.{extension}": 5,
        f"{word}*": 3,
        f"*{word}*": 2,
    }
    weights = anchored | unanchored
    return chance.choices(list(weights), list(weights.values()))[0]


def owners_file(paths: Sequence[str], chance: random.Random) -> str:
    patterns = dict.fromkeys(["*", *(f"*.{extension}" for extension in _EXTENSIONS)])
    while len(patterns) < RULES:
        patterns[pattern_for(chance.choice(paths), chance)] = None
    return "".join(f"{pattern} @org/team-{chance.randrange(300)}\n" for pattern in patterns)


def ours(text: str, paths: Sequence[str]) -> list[Answer]:
    matcher = Matcher(parse(text.encode(), Dialect.GITHUB).rules, Dialect.GITHUB)
    return [(rule.line, list(rule.owners)) for (rule,) in map(matcher.winning, paths)]


def theirs(text: str, paths: Sequence[str]) -> list[Answer]:
    found = map(CodeOwners(text).matching_line, paths)
    return [(line, [name for _kind, name in owners]) for owners, line, *_ in found]


def timed(
    resolve: Callable[[str, Sequence[str]], list[Answer]], text: str, paths: Sequence[str]
) -> tuple[float, list[Answer]]:
    started = time.process_time()
    answers = resolve(text, paths)
    return time.process_time() - started, answers


def main(
    sample: Annotated[
        int, typer.Option(min=100, max=PATHS, help="Time the package on so many, and scale up.")
    ] = PATHS,
) -> None:
    chance = random.Random(1)
    paths = monorepo(chance)
    text = owners_file(paths, chance)
    own_seconds, own_answers = timed(ours, text, paths)
    peer_seconds, peer_answers = timed(theirs, text, paths[:sample])
    if sample < PATHS:
        setup_seconds, _ = timed(theirs, text, [])
        peer_seconds = setup_seconds + (peer_seconds - setup_seconds) * PATHS / sample
    differing = sum(own != peer for own, peer in zip(own_answers, peer_answers, strict=False))
    speedup = peer_seconds / own_seconds

    scaled = f" (scaled up from {sample} paths)" * (sample < PATHS)
    print(f"{PATHS} paths, {RULES} rules, of which {len({a[0] for a in own_answers})} decide one")
    print(f"FactoryOps         {own_seconds:8.2f} s")
    print(f"codeowners         {peer_seconds:8.2f} s{scaled}")
    print(f"times as fast      {speedup:8.1f} (at least {LEAST_SPEEDUP})")
    print(f"differing answers  {differing:8} in {sample}")
    raise typer.Exit(int(differing > 0 or speedup < LEAST_SPEEDUP))


if __name__ == "__main__":
    typer.run(main)
