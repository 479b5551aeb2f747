"""Skeletons of public folders, built from their listings, against what is known of them."""

import csv
import json
from pathlib import Path

import pytest

from queues.engine.pipeline.layout import detect
from tests.support.trees import tree_of

PUBLIC = Path(__file__).parents[3] / "shared" / "data" / "migrations"
pytestmark = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the listings are not here")


def skeleton(name):
    source = PUBLIC / name
    facts = dict(line.split(": ", 1) for line in (source / "SOURCE.txt").read_text().splitlines())
    files = {f"{facts['folder']}/{p}": "" for p in (source / "files.txt").read_text().splitlines()}
    graph = source / "graph.tsv"
    rows = csv.DictReader(graph.read_text().splitlines(), delimiter="\t") if graph.exists() else ()
    for row in rows:
        if "revision" in row:
            parent = row["down_revision"] or None
            text = f"revision: str = {row['revision']!r}\ndown_revision = {parent!r}\n"
        else:
            pairs = [tuple(one.split(".")) for one in row["dependencies"].replace(",", " ").split()]
            text = f"import django\nclass Migration:\n    dependencies = {pairs}\n"
        files[f"{facts['folder']}/{row.get('file') or row['name'] + '.py'}"] = text
    return files, json.loads((source / "truth.json").read_text())


@pytest.mark.parametrize(
    ("name", "kind", "count", "last"),
    [
        ("adr-occurrent", "sequence", "versions", "0134"),
        ("alembic-nmdc-server", "alembic", "revisions", None),
        ("django-open5e-api_v2", "django", "migrations", "0082"),
        ("sql-onboarding-service", "sql", "versions", "248"),
    ],
)
def test_a_healthy_folder_is_read_whole_and_raises_no_alarm(tmp_path, name, kind, count, last):
    files, truth = skeleton(name)
    tree = tree_of(tmp_path, files)

    (namespace,) = detect(tree)

    assert not any(truth.get(fault) for fault in ("duplicate_versions", "missing_parents"))
    assert len(truth.get("heads") or truth.get("leaves") or [None]) == 1
    assert (namespace.kind, namespace.inspect(tree)) == (kind, [])
    assert len(namespace.declared_paths(tree)) == truth[count]
    assert namespace.highest_number(tree) == last
