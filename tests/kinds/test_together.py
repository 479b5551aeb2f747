"""What holds across kinds: mentions, several namespaces at once, and what `check` says of them."""

import pytest

from tests.support.projects import codes


@pytest.fixture
def project(plain):
    with plain.on_main():
        for folder in ("a", "b"):
            plain.write(f"{folder}/migrations/001_start.sql", "")
        plain.write("docs/adr/0001-start.md", "")
        plain.write("manifest.txt", "Planned: 002_more.sql\n")
    return plain


def test_a_full_name_follows_in_the_changes_own_lines_and_the_rest_is_reported(world, project):
    project.file_branch("first", "a/migrations/002_first.sql")
    with project.branch("second"):
        project.write("a/migrations/002_more.sql", "-- 002_more.sql\n")
        project.write("manifest.txt", "Planned: 002_more.sql\nrun 002_more.sql\r\n")
        project.write("other.txt", "seeds/002_more.sql 002_more.csv\n")
        project.write("test.py", "load('002_more')\nassert version == '002'\nx002_more_still\n")

    entries = world.land(project, "first", "second")

    assert project.show("manifest.txt") == b"Planned: 002_more.sql\nrun 003_more.sql\r\n"
    assert (
        project.show("test.py") == b"load('003_more')\nassert version == '002'\nx002_more_still\n"
    )
    assert project.show("a/migrations/003_more.sql") == b"-- 002_more.sql\n"
    left = {f["path"]: f["message"] for f in entries[1]["findings"] if f["code"] == "mention_left"}
    assert left == {
        "other.txt": "other.txt still says 002_more (line 1), 002_more (line 1).",
        "test.py": "test.py still says 002 (line 2).",
        "a/migrations/003_more.sql": "a/migrations/003_more.sql still says 002_more (line 1).",
    }


def test_one_entry_settles_in_each_of_its_namespaces(world, project):
    with project.branch("first"):
        project.write("a/migrations/002_first.sql", "")
        project.write("docs/adr/0002-first.md", "")
    with project.branch("second"):
        for folder in ("a", "b"):
            project.write(f"{folder}/migrations/002_same.sql", folder)
        mentions = "a/migrations/002_same.sql b/migrations/002_same.sql 002_same.sql"
        project.write("docs/adr/0002-second.md", mentions)

    entries = world.land(project, "first", "second")

    assert entries[1]["lanes"] == ["a/migrations", "b/migrations", "docs/adr"]
    assert [item["new"] for item in entries[1]["allocations"]] == [
        "003_same",
        "002_same",
        "0003-second",
    ]
    assert project.show("docs/adr/0003-second.md").decode() == mentions.replace("002", "003", 1)
    assert codes(entries[1]["findings"], "warning").count("mention_left") == 1


def test_exclusive_files_share_a_lane_and_merge_as_git_does(world, plain):
    plain.configure(namespaces={"notes": {"kind": "exclusive", "files": ["notes.txt"]}})
    texts = {"a": "ONE\ntwo\nthree\n", "b": "one\ntwo\nTHREE\n", "c": "1\ntwo\nthree\n"}

    entries = world.land(plain, *(plain.file_branch(n, "notes.txt", t) for n, t in texts.items()))

    assert world.outcomes(entries) == ["landed", "landed", "rejected: conflict"]
    assert (entries[0]["lanes"], plain.show("notes.txt")) == (["notes"], b"ONE\ntwo\nTHREE\n")


def test_a_folder_that_no_kind_understands_is_not_passed(plain):
    plain.write("src/migrations/1700000000-AddUsers.ts", "")

    status, checked = plain.cli_json("check")

    assert [(f["code"], f["path"]) for f in checked["findings"]] == [
        ("not_understood", "src/migrations")
    ]
    assert (status, plain.cli("check", "--strict").returncode) == (0, 1)


def test_annotations_keep_a_files_name_as_text(project):
    project.write("a/migrations/001_x,line=9::%0A.sql", "")

    done = project.cli("check", "--github")

    (line,) = [line for line in done.stdout.splitlines() if line.startswith("::error")]
    head = "::error file=a/migrations/001_x%2Cline=9%3A%3A%250A.sql,title=duplicate_number::"
    assert (done.returncode, line[: len(head)]) == (1, head)


def test_the_queue_says_when_the_config_leaves_out_a_folder_that_an_entry_changes(world, project):
    project.configure(namespaces={"notes": {"kind": "exclusive", "files": ["notes.txt"]}})

    (entry,) = world.land(project, project.file_branch("work", "a/migrations/002_work.sql"))

    assert codes(entry["findings"], "warning") == ["not_understood"]
