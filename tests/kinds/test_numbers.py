"""The kinds whose numbers are final when they are reserved: documents and counters."""

import pytest

from queues.engine.kinds.sequence.documents import renumbered
from tests.support.projects import codes
from tests.support.world import Caller

PROTO = """\
message User {{
  string name = 10; // was = 11;
{0}  reserved 3 to 5;
  message Inner {{ int32 id = 10; }}
  oneof contact {{
    string email = 2;
  }}
{1}}}
"""


def reserve(project, namespace, by):
    answer = by.post("reservations/", repository=project.name, namespace=namespace, type="number")
    assert answer.json()["final"] is True
    return answer.json()["value"]


@pytest.fixture
def adrs(world, plain):
    with plain.on_main():
        plain.write("docs/adr/0122-start.md", "# 122. Start\n")
        plain.write("docs/adr/0000-template.md", "")
    world.register(plain)
    return plain


def adr(project, name, number="0123"):
    return project.file_branch(name, f"docs/adr/{number}-{name}.md", f"# {number}: {name}\n")


def documents(project):
    return [path.removeprefix("docs/adr/") for path in project.files() if "/01" in path][1:]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# ADR-0123: Use 123 nodes\nSee 123.\n", "# ADR-0124: Use 123 nodes\nSee 123.\n"),
        (
            "\ufeff---\r\nid: 123\r\nsupersedes: 123\r\n---\r\n",
            "\ufeff---\r\nid: 124\r\nsupersedes: 123\r\n---\r\n",
        ),
        ("---\nslug: use-s123\n---\n# HTTP/123\n", "---\nslug: use-s123\n---\n# HTTP/123\n"),
        ('+++\ntitle = "[ADR 123] a"\n+++\n', '+++\ntitle = "[ADR 124] a"\n+++\n'),
        ("123. Title\n==========\n", "124. Title\n==========\n"),
        ("# Use PostgreSQL 16\n# 123\n", "# Use PostgreSQL 16\n# 123\n"),
    ],
)
def test_a_document_changes_only_where_it_states_its_own_number(before, after):
    assert renumbered(before.encode(), 123, 124).decode() == after


def test_a_reserved_number_is_kept_for_its_holder(world, adrs):
    other = Caller("other", "agent")
    assert reserve(adrs, "docs/adr", other) == "0123"

    world.land(adrs, adr(adrs, "guessed"))
    world.land(adrs, adr(adrs, "reserved"), by=other)

    assert documents(adrs) == ["0123-reserved.md", "0124-guessed.md"]
    assert adrs.show("docs/adr/0124-guessed.md") == b"# 0124: guessed\n"
    assert other.get("reservations/", state="active").json()["results"] == []


def test_pictures_move_with_their_document_and_landed_ones_may_be_edited(world, adrs):
    adr(adrs, "first")
    with adrs.branch("second"):
        adrs.write("docs/adr/0123-second.md", "![plan](0123-plan.png)\n")
        adrs.write("docs/adr/0123-plan.png", b"\0\xff")
        adrs.write("docs/adr/0122-start.md", "# 122. Start\nSuperseded by [it](0123-second.md)\n")

    world.land(adrs, "first", "second")

    assert documents(adrs) == ["0123-first.md", "0124-plan.png", "0124-second.md"]
    assert adrs.show("docs/adr/0124-second.md") == b"![plan](0124-plan.png)\n"
    assert adrs.show("docs/adr/0122-start.md").endswith(b"(0124-second.md)\n")


def test_an_edit_stacked_on_a_document_that_moved_follows_it(world, adrs):
    text = "".join(f"Line {at}\n" for at in range(20))
    adr(adrs, "first")
    adrs.file_branch("second", "docs/adr/0123-second.md", f"# 123\n{text}")
    adrs.file_branch("more", "docs/adr/0123-second.md", f"# 123\n{text}More\n", start="second")

    entries = world.land(adrs, "first", "second", "more")

    assert world.outcomes(entries) == ["landed"] * 3
    assert documents(adrs) == ["0123-first.md", "0124-second.md"]
    assert adrs.show("docs/adr/0124-second.md").decode() == f"# 124\n{text}More\n"


def counter(project, files, **table):
    with project.on_main():
        for path, text in files.items():
            project.write(path, text)
    project.configure(namespaces={"codes": {"kind": "counter", "files": list(files), **table}})


def test_a_protobuf_field_is_never_renumbered(world, plain):
    counter(plain, {"api.proto": PROTO.format("", "")})
    texts = {
        "first": PROTO.format("  int32 age = 11;\n", ""),
        "second": PROTO.format("", "  string city = 11 [deprecated = true];\n"),
        "retired": PROTO.format("", "  string city = 4;\n"),
        "elsewhere": PROTO.format("", "") + "message Shop { string city = 11; }\n",
    }

    entries = world.land(plain, *(plain.file_branch(n, "api.proto", t) for n, t in texts.items()))

    assert world.outcomes(entries) == ["landed", *["rejected: duplicate_number"] * 2, "landed"]
    assert "next free one is 12" in entries[1]["reason"]["hint"]


@pytest.mark.parametrize(
    ("scope", "outcome"), [("overall", "rejected: duplicate_number"), ("file", "landed")]
)
def test_a_code_is_unique_overall_or_in_its_file(world, plain, scope, outcome):
    counter(plain, {"a.py": "E0040\n", "b.py": "\ufeffE0041\r\n"}, pattern=r"^(E\d+)$", scope=scope)
    plain.file_branch("first", "a.py", "E0040\nE0042\n")
    plain.file_branch("second", "b.py", "\ufeffE0042\r\nE0041\r\n")

    entries = world.land(plain, "first", "second")

    assert world.outcomes(entries) == ["landed", outcome]
    assert scope == "file" or "next free one is E0043" in entries[1]["reason"]["hint"]


def test_a_code_that_another_has_reserved_is_refused_and_an_old_repeat_is_not(world, plain):
    counter(plain, {"ports": "8000\n8000\n"}, pattern=r"\d+")
    world.register(plain)
    assert reserve(plain, "codes", Caller("other", "agent")) == "8001"
    branches = [plain.file_branch(f"port{n}", "ports", f"8000\n8000\n{n}\n") for n in (8001, 8002)]

    entries = world.land(plain, *branches)

    assert world.outcomes(entries) == ["rejected: duplicate_number", "landed"]
    assert "next free one is 8002" in entries[0]["reason"]["hint"]


def test_a_pattern_that_finds_nothing_is_no_pass(plain):
    counter(plain, {"ports": "none\n"}, pattern=r"\d+")

    checked = plain.cli_json("check")[1]

    assert codes(checked["findings"], "warning") == ["not_understood"]
    assert [proof["status"] for proof in checked["proofs"]] == ["not_run"]


def test_documents_named_by_number_alone_both_land_and_an_appendix_keeps_its_number(world, adrs):
    branches = [adrs.file_branch(name, "docs/adr/0123.md", f"# 123. {name}\n") for name in "ab"]
    branches += [adr(adrs, "start-appendix", "0122"), adr(adrs, "pr-template")]

    world.land(adrs, *branches)

    assert [adrs.show(f"docs/adr/{n}.md") for n in ("0123", "0124")] == [
        b"# 123. a\n",
        b"# 124. b\n",
    ]
    assert {"docs/adr/0122-start-appendix.md", "docs/adr/0125-pr-template.md"} <= {*adrs.files()}


def test_a_reserved_range_is_taken_to_its_end(plain):
    counter(plain, {"a.proto": "enum E { reserved -1, 2 to 4, 100 to max; A = 1; B = 5000; }"})

    (fault,) = plain.cli_json("check", "--static")[1]["findings"]

    assert fault["message"].startswith("5000 is used 2 times")


def test_removing_one_of_several_repeats_is_no_fault(world, plain):
    counter(plain, {"ports": "1\n1\n1\n"}, pattern=r"\d+")
    assert world.outcomes(world.land(plain, plain.file_branch("mends", "ports", "1\n1\n"))) == [
        "landed"
    ]


def test_a_value_that_both_sides_raise_alike_is_rejected_and_the_hint_lands(world, plain):
    def version(number):
        return f"<Project>\n  <Version>{number}</Version>\n</Project>\n"

    counter(plain, {"app.props": version("1.4.0")}, pattern="<Version>(.*)</Version>")
    branches = [plain.file_branch(name, "app.props", version("1.4.1")) for name in "ab"]

    entries = world.land(plain, *branches)

    assert world.outcomes(entries) == ["landed", "rejected: duplicate_number"]
    assert "next free one is 1.4.2" in entries[1]["reason"]["hint"]
    plain.git("fetch")
    status, checked = plain.cli_json("check", "--base=origin/main")
    assert (status, codes(checked["findings"])) == (1, ["duplicate_number"])
    plain.git("merge", "origin/main")
    plain.write("app.props", version("1.4.2"))
    plain.push()
    assert world.outcomes(world.land(plain, "b")) == ["landed"]


def test_a_value_among_the_other_sides_insertions_is_not_swallowed(world, plain):
    counter(plain, {"ports": "8000\n"}, pattern=r"\d+")
    plain.file_branch("one", "ports", "8000\n8001\n")
    plain.file_branch("two", "ports", "8000\n8001\n8002\n")

    entries = world.land(plain, "one", "two")

    assert world.outcomes(entries) == ["landed", "rejected: duplicate_number"]
    assert "next free one is 8003" in entries[1]["reason"]["hint"]


def test_the_text_of_a_link_follows_its_record_or_is_reported(world, adrs):
    def guide(label, padded, name):
        return (
            f"See [ADR {label}](adr/{name}.md), [{padded}: Second](adr/{name}.md#why).\r\n"
            f"[Use 123 nodes](adr/{name}.md) and [ADR 122](adr/0122-start.md)\n"
            f"As ADR 123 says in [{name}](adr/{name}.md).\n"
        )

    adr(adrs, "first")
    with adrs.branch("second"):
        adrs.write("docs/adr/0123-second.md", "# 123. Second\n")
        adrs.write("docs/guide.md", guide("123", "0123", "0123-second"))

    _, entry = world.land(adrs, "first", "second")

    assert adrs.show("docs/guide.md").decode() == guide("124", "0124", "0124-second")
    (left,) = [finding for finding in entry["findings"] if finding["code"] == "mention_left"]
    assert left["message"] == "docs/guide.md still says 123 (line 2), ADR 123 (line 3)."


def test_restacking_a_record_says_nothing_of_databases(adrs):
    adr(adrs, "second")
    with adrs.on_main():
        adrs.write("docs/adr/0123-first.md", "# 123. First\n")
    adrs.git("switch", "second")

    said = adrs.cli("restack", "--onto=main").stdout

    assert "0124-second" in said
    assert "database" not in said
