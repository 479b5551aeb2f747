"""The section of a Markdown changelog that a branch has written for its own version."""

import re

_HEADING = re.compile(r"^(#+)[ \t].*", re.MULTILINE)
_RELEASE = re.compile(r"^#+[ \t].*[0-9]\.[0-9]", re.MULTILINE)


def mention(version: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![0-9.]){re.escape(version)}(?![.+-]?\w)")


def new_section(base: str, branch: str, version: str) -> str | None:
    """None also if it holds older entries, as when Unreleased has been given that name."""
    headings = list(_HEADING.finditer(branch))
    own = next((heading for heading in headings if mention(version).search(heading[0])), None)
    if own is None:
        return None
    later = (h.start() for h in headings if h.start() > own.start() and len(h[1]) <= len(own[1]))
    section = branch[own.start() : next(later, len(branch))]
    entries = [line for line in section.splitlines() if line.strip() and not line.startswith("#")]
    rest = branch.replace(section, "", 1).splitlines()
    has_taken = any(base.splitlines().count(line) > rest.count(line) for line in entries)
    return None if has_taken else section


def with_newest(changelog: str, section: str) -> str:
    """Above the latest release, and so beneath Unreleased."""
    blank = "\r\n\r\n" if "\r\n" in section else "\n\n"
    if latest := _RELEASE.search(changelog):
        return changelog[: latest.start()] + section.rstrip() + blank + changelog[latest.start() :]
    return changelog.rstrip() + blank + section
