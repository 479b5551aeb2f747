"""Writing CODEOWNERS. What would not be read back as it was meant raises ValueError."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest

from registry.codeowners.lines import RuleLine, is_owner, mentions_in, words_in
from registry.codeowners.parsing import parse_lines
from registry.codeowners.patterns import fault_in
from registry.codeowners.rules import Dialect, OwnersFile, Rule, distinct, shown
from registry.codeowners.text import Text

_SPACE = re.compile(r"[ \t]+")


def rewrite(file: OwnersFile, owners_by_line: Mapping[int, Sequence[str] | None]) -> bytes:
    """The file with other owners on these lines, or without the lines given None."""
    if not owners_by_line:
        return file.content
    text = Text.decode(file.content)
    rules = {rule.line: rule for rule in file.rules}
    for number, owners in owners_by_line.items():
        if number not in rules:
            raise ValueError(f"Line {number} of {file.path} holds no rule.")
        line = text.lines[number - 1]
        if owners is None:
            text.lines[number - 1] = ""
        else:
            text.lines[number - 1] = _with_owners(line, rules[number], owners, file.dialect)
    return text.encode()


def render(rules: Sequence[Rule], dialect: Dialect, *, heading: str) -> bytes:
    """A new file. Rules outside any section come first, since no header leads back to them."""
    ordered = sorted(rules, key=lambda rule: bool(rule.section))
    lines = [f"# {line}".rstrip() for line in heading.splitlines()]
    for _, group in groupby(ordered, key=lambda rule: rule.section):
        members = list(group)
        lines += [""] * bool(lines)
        if members[0].section and dialect == Dialect.GITLAB:
            lines.append(_header(members[0]))
        for rule in members:
            if fault := fault_in(rule.pattern, dialect):
                raise ValueError(f"`{shown(rule.pattern)}` cannot be written. {fault}")
            lines.append(" ".join([rule.written, *_checked(rule.owners, dialect)]))
    content = "".join(f"{line}\n" for line in lines).encode()
    read_back, _ = parse_lines(Text.decode(content).lines, dialect)
    for meant, found in zip_longest(ordered, read_back):
        if not (meant and found) or _essence(meant) != _essence(found):
            raise ValueError(
                f"A {dialect} file cannot hold the section, count of approvals or exclusion of "
                f"`{shown((meant or found).written)}`."
            )
    return content


def _with_owners(written: str, rule: Rule, wanted: Sequence[str], dialect: Dialect) -> str:
    line, owners = RuleLine.split(written, dialect), _checked(wanted, dialect)
    if rule.is_exclusion and owners:
        raise ValueError(f"Line {rule.line} is an exclusion, which has no owners.")
    if owners == rule.owners and (line.owners or words_in(line.comment) or not owners):
        return written
    comment = line.comment
    if dialect == Dialect.GITLAB:
        comment = _without_other_mentions(comment, owners)
        if rule.section and not owners and not words_in(comment):
            # A bare pattern would take the section's default owners.
            comment = " # no owner"
    separator = found[0] if (found := _SPACE.search(line.owners)) else " "
    gap = (line.gap or " ") if owners else ""
    if comment.startswith("#") and not owners:
        comment = f" {comment}"
    return "".join(line._replace(gap=gap, owners=separator.join(owners), comment=comment))


def _without_other_mentions(comment: str, owners: Sequence[str]) -> str:
    """To GitLab, whoever a rule's comment mentions is one of its owners."""
    kept = {owner.casefold() for owner in owners}
    while others := [
        mention for mention in mentions_in(comment) if mention[0].casefold() not in kept
    ]:
        starts = [0, *(mention.end() for mention in others)]
        ends = [*(mention.start() for mention in others), len(comment)]
        comment = "".join(comment[start:end] for start, end in zip(starts, ends, strict=True))
    return comment


def _checked(owners: Sequence[str], dialect: Dialect) -> tuple[str, ...]:
    for owner in owners:
        if not is_owner(owner, dialect):
            raise ValueError(f"`{shown(owner)}` is not an owner in a {dialect} file.")
    return distinct(owners)


def _header(rule: Rule) -> str:
    count = f"[{rule.approvals}]" * (rule.approvals > 1)
    return f"{'^' * rule.is_optional}[{rule.section}]{count}"


def _essence(rule: Rule) -> Rule:
    return replace(rule, owners=distinct(rule.owners), line=0, section=rule.section.casefold())
