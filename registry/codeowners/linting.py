"""Rules that do nothing, and files that no rule is meant for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum

from registry.codeowners.matching import Matcher
from registry.codeowners.patterns import meaning_of
from registry.codeowners.rules import Dialect, Problem, Rule, counted, shown

_EXAMPLES = 3


class _Gap(StrEnum):
    NO_RULE = "no rule"
    CATCH_ALL = "catch-all only"


def lint(rules: Sequence[Rule], dialect: Dialect, paths: Iterable[str]) -> list[Problem]:
    """Problems with rules come first, in the rules' order."""
    matcher = Matcher(rules, dialect)
    paths_by_matches: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for path in sorted(set(paths)):
        paths_by_matches[tuple(matcher.positions(path))].append(path)

    # For each rule, how many of its files each rule decides.
    deciders: list[Counter[int]] = [Counter() for _ in rules]
    gaps: dict[str, _Gap | None] = {}
    for positions, matched_paths in paths_by_matches.items():
        deciding = matcher.deciding(positions)
        for position in positions:
            deciders[position][deciding[rules[position].section.casefold()]] += len(matched_paths)
        gaps |= dict.fromkeys(matched_paths, _gap([rules[at] for at in deciding.values()], dialect))
    return [*_idle_rules(rules, deciders, dialect, gaps), *_unowned(gaps)]


def _idle_rules(
    rules: Sequence[Rule], deciders: Sequence[Counter[int]], dialect: Dialect, paths: Iterable[str]
) -> Iterator[Problem]:
    directories = {directory for path in paths for directory in _directories_of(path)}
    seen: Counter[str] = Counter()
    for position, (rule, decided_by) in enumerate(zip(rules, deciders, strict=True)):
        subject = f"[{rule.section.casefold()}] " * bool(rule.section) + rule.written
        seen[subject] += 1
        subject += f" ({seen[subject]})" * (seen[subject] > 1)
        if not decided_by:
            hint = "Remove the rule, or point it at where the files are now."
            if dialect == Dialect.GITLAB and f"{rule.pattern.removeprefix('/')}/" in directories:
                hint = "This is a directory. GitLab covers its files only if `/` ends the pattern."
            message = f"{_named(rule)} matches no file."
            yield replace(Problem.of("dead_pattern", message, hint, subject, rule.line), rule=rule)
        elif position not in decided_by and not rule.is_exclusion:
            yield _shadowed(rule, [rules[at] for at, _ in decided_by.most_common()], subject)


def _shadowed(rule: Rule, winners: Sequence[Rule], subject: str) -> Problem:
    first, others = winners[0], len(winners) - 1
    by = f"`{shown(first.written)}`" + f" on line {first.line}" * bool(first.line)
    by += f" and {counted(others, 'other rule')}" * bool(others)
    hint = "Remove the rule, or move it down: the last match wins."
    if first.is_exclusion:
        hint = "Remove the rule, or narrow the exclusion, which holds for its whole section."
    message = f"{_named(rule)} never applies: it is overridden by {by}."
    return replace(Problem.of("shadowed_rule", message, hint, subject, rule.line), rule=rule)


def _gap(deciding: Sequence[Rule], dialect: Dialect) -> _Gap | None:
    """An exclusion, or a rule without owners, leaves its files unowned on purpose."""
    if not deciding:
        return _Gap.NO_RULE
    if all(rule.owners and meaning_of(rule.pattern, dialect).is_catch_all for rule in deciding):
        return _Gap.CATCH_ALL
    return None


def _unowned(gaps: dict[str, _Gap | None]) -> Iterator[Problem]:
    """Files go under the highest directory whose files are all like them, or else their own."""
    kinds_inside: dict[str, set[_Gap | None]] = defaultdict(set)
    for path, gap in gaps.items():
        for directory in _directories_of(path):
            kinds_inside[directory].add(gap)
    groups: dict[tuple[str, _Gap], list[str]] = defaultdict(list)
    for path, gap in gaps.items():
        if gap:
            above = _directories_of(path)
            directory = next(
                (folder for folder in above if len(kinds_inside[folder]) == 1), above[-1]
            )
            groups[directory, gap].append(path)
    for (directory, gap), paths in sorted(groups.items()):
        examples = ", ".join(shown(p.removeprefix(directory)) for p in sorted(paths)[:_EXAMPLES])
        examples += f" and {len(paths) - _EXAMPLES} more" * (len(paths) > _EXAMPLES)
        covering = "No rule" if gap is _Gap.NO_RULE else "Only a catch-all rule"
        place = f"`{shown(directory)}`" if directory else "the root"
        message = f"{covering} covers {counted(len(paths), 'file')} in {place}: {examples}."
        hint = "Add a rule that names their owners."
        yield Problem.of("unowned_paths", message, hint, f"{gap}: /{directory}")


def _directories_of(path: str) -> list[str]:
    """From the root, which is "", downwards. The others end with a slash."""
    directories = [""]
    for name in path.split("/")[:-1]:
        directories.append(f"{directories[-1]}{name}/")
    return directories


def _named(rule: Rule) -> str:
    return f"`{shown(rule.written)}`" + f" in [{shown(rule.section)}]" * bool(rule.section)
