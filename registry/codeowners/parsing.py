"""Lines to rules. A bad line becomes a problem, and is then treated as its forge treats it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from registry.codeowners.lines import HEADER, INDENT, RuleLine, is_owner, mentions_in, words_in
from registry.codeowners.patterns import fault_in
from registry.codeowners.rules import (
    MAX_APPROVALS,
    MAX_SECTION_LENGTH,
    Dialect,
    Problem,
    Rule,
    distinct,
    shown,
)

_SKIPPED = "The line is skipped until it is mended."
_HEADER_FORM = "Write a header as `[Name]`, `^[Name]` or `[Name][2]`, then any default owners."
_OWNER_FORMS = {
    Dialect.GITHUB: "Write @user, @org/team or an email address, with spaces between owners.",
    Dialect.GITLAB: "Write @user, @group, @@role or an email address, with spaces between owners.",
}


@dataclass
class _Section:
    name: str
    approvals: int = 1
    is_optional: bool = False


def parse_lines(lines: Iterable[str], dialect: Dialect) -> tuple[list[Rule], list[Problem]]:
    parser = _Parser(dialect)
    for number, line in enumerate(lines, start=1):
        parser.take(number, line)
    return parser.rules(), parser.problems


class _Parser:
    def __init__(self, dialect: Dialect) -> None:
        self.problems: list[Problem] = []
        self._dialect = dialect
        self._found: list[tuple[Rule, _Section]] = []
        self._sections: dict[str, _Section] = {}
        self._section = _Section("")
        self._default_owners: tuple[str, ...] = ()
        self._subjects: Counter[str] = Counter()
        self._number, self._text = 0, ""

    def rules(self) -> list[Rule]:
        """A later header can change its section, so that is applied last."""
        return [
            replace(
                rule,
                section=section.name,
                approvals=section.approvals,
                is_optional=section.is_optional,
            )
            for rule, section in self._found
        ]

    def take(self, number: int, line: str) -> None:
        self._number, self._text = number, line.lstrip(INDENT).rstrip(" \t\r\n")
        if not self._text.strip() or self._text.startswith("#"):
            return
        if self._dialect == Dialect.GITHUB:
            self._take_github_rule(RuleLine.split(line, self._dialect))
        elif self._text.startswith(("[", "^[")):
            self._take_header()
        else:
            self._take_gitlab_rule(RuleLine.split(line, self._dialect))

    def _take_github_rule(self, line: RuleLine) -> None:
        if fault := fault_in(line.pattern, self._dialect):
            self._report(fault, _SKIPPED)
        elif self._check_owners(line.owners, _SKIPPED):
            self._add(line.pattern, distinct(words_in(line.owners)))

    def _take_gitlab_rule(self, line: RuleLine) -> None:
        pattern = line.pattern.removeprefix("!")
        if fault := fault_in(pattern, self._dialect):
            self._report(fault, _SKIPPED)
        elif pattern != line.pattern:
            self._add(pattern, (), is_exclusion=True)
        elif not "".join(words_in(line.owners)).isprintable():
            self._check_owners(line.owners, _SKIPPED)
        else:
            rest = line.owners + line.comment
            # Even a comment keeps the section's default owners away.
            owners = _owners_in(rest) if words_in(rest) else self._default_owners
            if self._check_owners(line.owners, "The rest of the line applies.") and not owners:
                self._report(
                    "The rule has no owner, so GitLab asks nobody to approve.",
                    "Name an owner, or put `!` before the pattern. Default owners apply only "
                    "when nothing follows the pattern, not even a comment.",
                )
            self._add(pattern, owners)

    def _take_header(self) -> None:
        """Headers of one name form one section: the highest count, and optional only if all are."""
        header = HEADER.match(self._text)
        name = header["name"].strip(" \t") if header else ""
        if not (header and name and name.isprintable() and len(name) <= MAX_SECTION_LENGTH):
            self._report(
                "The header cannot be read, so the rules below it join the section above.",
                f"{_HEADER_FORM} A name has 1 to {MAX_SECTION_LENGTH} visible characters.",
            )
            return
        is_optional = bool(header["optional"])
        section = self._sections.setdefault(name.casefold(), _Section(name, 1, is_optional))
        section.is_optional &= is_optional
        section.approvals = max(section.approvals, self._approvals(header["count"]))
        listed = self._text[header.end() :].partition("#")[0]
        self._check_owners(listed, "A line that starts with `[` is a header, never a pattern.")
        self._section, self._default_owners = section, _owners_in(listed)

    def _approvals(self, count: str | None) -> int:
        digits = "1" if count is None else count.strip()
        if not (digits.isascii() and digits.isdigit()):
            self._report("The count of approvals is not a number, so it is 1.", _HEADER_FORM)
            return 1
        # Cut short, since Python refuses to convert thousands of digits.
        return min(int(digits.lstrip("0")[:9] or 1), MAX_APPROVALS)

    def _check_owners(self, listed: str, consequence: str) -> bool:
        for word in words_in(listed):
            if not is_owner(word, self._dialect):
                hint = f"{_OWNER_FORMS[self._dialect]} A space in a path needs a backslash."
                self._report(f"`{shown(word, 60)}` is not an owner.", f"{hint} {consequence}")
                return False
        return True

    def _add(self, pattern: str, owners: tuple[str, ...], *, is_exclusion: bool = False) -> None:
        rule = Rule(pattern, owners, self._number, is_exclusion=is_exclusion)
        self._found.append((rule, self._section))

    def _report(self, fault: str, hint: str) -> None:
        text = " ".join(words_in(self._text))
        self._subjects[text] += 1
        subject = text if self._subjects[text] == 1 else f"{text} ({self._subjects[text]})"
        message = f"`{shown(text, 80)}`: {fault}"
        self.problems.append(Problem.of("invalid_rule", message, hint, subject, self._number))


def _owners_in(text: str) -> tuple[str, ...]:
    return distinct(mention[0] for mention in mentions_in(text))
