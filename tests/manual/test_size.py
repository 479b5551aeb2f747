"""The manual stays short enough to read."""

import re

from tests.manual.test_examples import PAGES, ROOT


def test_the_manual_keeps_to_its_number_of_words():
    words = {page.name: len(page.read_text().split()) for page in PAGES}

    assert sum(words.values()) <= 23_600, words


def test_the_glossary_has_at_most_twenty_terms():
    terms = re.findall(r"^- ", (ROOT / "docs/glossary.md").read_text(), re.MULTILINE)

    assert 0 < len(terms) <= 20


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))

    assert linked == {page.name for page in PAGES} - {"README.md"}
