"""JSON, YAML, TOML, PO and properties, by key."""

import json

import pytest

from queues.engine.merge.ladder import FileMerge
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Conflict
from tests.merge.examples import cases, versions

MESSAGES = 'msgid ""\nmsgstr ""\n"Language: de\\n"\n\n#: app.py:1\nmsgid "Save"\nmsgstr "Sichern"\n'


@cases(
    {
        "en.json: last keys": '{\n  "z": 1,\n  "a": 1«T ,\n  "t": 2»«B ,\n  "b": 3»\n}\n',
        "en.json: sorted": '{\n  "a": 1,\n«B   "b": 3,\n»«T   "c": 2,\n»  "d": 1\n}\n',
        "en.json: one line": '{"z": 1«T , "y": 2»«B , "x": [3]»}',
        "en.json: neighbours": '{\n\t"a": «T 1→true»,\n\t"b": «B 1.0→1e3»\n}',
        "en.json: removal": '{\n  "z": 1«T ,\n  "gone": 2→»«B ,\n  "b": 3»\n}\n',
        "en.json: escapes": '{\n  "z\\"": "\\u00e9"«T ,\n  "y": "é//"»«B ,\n  "x": "/*"»\n}\n',
        "tsconfig.json: comments": (
            '// top\n{\n  "z": 1, // one\n«T   // why t\n  "t": 2,\n»«B   "b": 3, /* b */\n»}\n'
        ),
        "turbo.json: array": '{\n  "env": [\n    "Z"«T ,\n    "T"»«B ,\n    "B"»\n  ]\n}\n',
        "package.json: exports": (
            '{"exports": {\n«T   "types": "t",\n»«B   "require": "r",\n»  "default": "d"\n}}\n'
        ),
        "ci.yml: jobs": (
            "jobs:\n  z:\n    run: z\n«T \n  # why t\n  t:\n    run: |\n      a\n      b\n»"
            "«B \n  # why b\n  b:\n    run: b  # here\n»"
        ),
        "ci.yml: steps": "steps:\n- name: z\n  run: z\n«T - name: t\n  run: t\n»«B - name: b\n»",
        "ci.yml: levels": "z:\n  y: 1\n«B   b: 1\n»«T t: 1\n»",
        "ci.yml: under a heading": "z:\n  y: 1\n  # Flags\n«T   t: 1\n»«B   b: 1\n»",
        "ci.yml: last comment": "z:\n  y: 1\n«T   t: 1\n  # u: 2\n»«B b:\n  y: 1\n»",
        "ci.yml: flow": "on: [push«T , tag»«B , issue»]\n",
        "ci.yml: anchors and tags": "z: &z !Ref x\n«T t: *z\n»«B b: !Sub y\n»---\nz: 1\n",
        "Cargo.toml: sorted": (
            '[dependencies]\na = "1" # a\n«B b = "2"\n»«T c = { version = "3" }\n»'
        ),
        "Cargo.toml: key and table": "[z]\nz = 1\n«B b = 1\n»«T \n[t]\nt = 1\n»",
        "Cargo.toml: top key and table": "z = 1\n«B b = 1\n»«T \n[t]\nt = 1\n»",
        "Cargo.toml: array of tables": (
            '[[bin]]\nname = "z"\n«T \n[[bin]]\nname = "t"\n»«B \n[[bin]]\nname = "b"\n»'
        ),
        "pyproject.toml: requirements": (
            '[project]\ndependencies = [\n    "django",\n'
            '«B     "idna",  # for hosts\n»«T     "six",\n»]\n'
        ),
        "pyproject.toml: markers": (
            "[project]\ndependencies = [\n«T   \"six<1; os_name == 'nt'\",\n»"
            "«B   \"six>1; os_name == 'posix'\",\n»]\n"
        ),
        "de.po: messages": (
            f'{MESSAGES}«T \n#: t.py:1\nmsgid "Open"\nmsgstr ""\n"Öffnen"\n»'
            '«B \nmsgctxt "door"\nmsgid "Open"\nmsgstr "Offen"\n»'
        ),
        "de.po: references": MESSAGES.replace(":1\n", ":1\n«T #: t.py:2\n»«B #: b.py:3\n»"),
        "app.yml: documents": (
            "kind: Service\nmetadata:\n  name: z\n«T ---\nkind: Service\nmetadata:\n  name: t\n»"
            "«B ---\nkind: Job\nmetadata:\n  name: t\n---\nkind: Service\n"
            "metadata:\n  labels:\n    name: z\n  namespace: b\n  name: t\n»"
        ),
        ".gitmodules": (
            '[submodule "z"]\n\tpath = z\n«T [submodule "t"]\n\tpath = t\n»'
            '«B [submodule "b"]\n\tpath = b\n»'
        ),
        "tox.ini": (
            "# top\n[z]\ndeps =\n    z\n«T     t>=1\n»«B     b\n»x = 1\n«B ; why\nb: 1\n»"
            "«T \n[t]\nx = 1\n»"
        ),
        "app.properties": "z=1\n«T # why\nt = a\\\n  b\n»«B b\\ c: 2\n»",
    }
)
def test_both_sides_changes_are_kept_as_they_were_written(ladder, path, example):
    ladder.assert_merges(path, example, "data")


@cases(
    {
        "a.json: one place": '{\n  "z": 1«T ,\n  "share": "A"»«B ,\n  "share": "B"»\n}\n',
        "a.json: apart": (
            '{\n«T   "share": 1,\n»  "x": 1,\n  "y": 1,\n«B   "share": 2,\n»  "z": 1\n}\n'
        ),
        "a.ini": "[a]\n«T Share = 1\n»x = 1\ny = 1\nz = 1\n«B share = 2\n»",
        "a.yml: documents": "«T name: share\nt: 1\n---\n»z: 1\n---\nz: 2\n«B ---\nname: share\n»",
        "a.json: lists": '{\n  "z": 1«T ,\n  "share": ["a"]»«B ,\n  "share": ["b"]»\n}\n',
        "a.json: 1 and true": '{\n  "z": 1«T ,\n  "share": 1»«B ,\n  "share": true»\n}\n',
        "a.yml": "«T share: 1\n»x: 1\ny: 1\nz: 1\n«B share: 2\n»",
        "a.toml": "«T share = 1\n»x = 1\ny = 1\nz = 1\n«B share = 2\n»",
        "a.properties": "«T share=1\n»x=1\ny=1\nz=1\n«B share : 2\n»",
        ".env.example": "«T share=1\n»X=1\nY=1\nZ=1\n«B export share=2\n»",
        "a.po": f'{MESSAGES}«T \nmsgid "share"\nmsgstr "A"\n»«B \nmsgid "share"\nmsgstr "B"\n»',
        "pyproject.toml": (
            '[project]\ndependencies = [\n«T   "Share>=4",\n»  "x",\n  "y",\n«B   "share<4",\n»]\n'
        ),
        "pyproject.toml: sources": (
            '[tool.uv.sources]\n«T share = {tag = "1"}\n»«B share = {rev = "b"}\n»'
        ),
        "package.json": (
            '{"dependencies": {\n«T "share": "1.0.1",\n»«B "share": "1.0.2",\n»"z": "1"}}'
        ),
    }
)
def test_one_key_with_two_values_is_a_conflict_that_names_it(ladder, path, example):
    assert "share" in ladder.refusal(path, example)


@cases(
    {
        "a.json: arguments": '["z"«T , "--t", "1"»«B , "--b", "1"»]',
        "a.yml: one variable apart": "«T - MODE=a\n»- X=1\n- Y=1\n- Z=1\n«B - MODE=b\n»",
        "a.json: numbers in a list": '{"size": [1«T , 2»«B , 3»]}',
        "a.json: one record twice": '[\n  {"id": 1}«T ,\n  {"id": 2, "a": 1}»«B ,\n  {"id": 2}»\n]',
        "a.yml: one variable twice": "env:\n  - Z=1\n«T   - A=1\n»«B   - A=2\n»",
        "a.yml: anchor removed": "«T z: &z 1\n→»«B b: *z\n»y: 1\n",
        "a.yml: template": "{{ if .x }}\nz: 1\n«T t: 1\n»«B b: 1\n»{{ end }}\n",
        "a.json: not JSON": '{\n  z: 1«T ,\n  "t": 2»«B ,\n  "b": 3»\n}\n',
        "package-lock.json": '{\n  "z": 1«T ,\n  "t": 2»«B ,\n  "b": 3»\n}\n',
        "pnpm-lock.yaml": "z: 1\n«T t: 1\n»«B b: 1\n»",
    }
)
def test_what_is_unsure_is_passed_on(ladder, path, example):
    ladder.refusal(path, example)


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.json", '{{\n{}  "z": 1\n}}\n'), ("a.yaml", '{}  "z": 1\n'), ("a.toml", "{}z = 1\n")],
)
def test_an_edit_against_a_removal_is_a_conflict(ladder, path, text):
    line = {"a.json": '  "a": {},\n', "a.yaml": '  "a": {}\n', "a.toml": "a = {}\n"}[path]
    base, edited, removed = (text.format(entry) for entry in (line.format(1), line.format(2), ""))

    for sides in ((edited, removed), (removed, edited)):
        with pytest.raises(Conflict, match="removes the key a"):
            ladder.answer(path, base, *sides)


@cases(
    {
        "a.json": '{\n«T   "share": 1,\n»  "x": 1,\n  "y": 1,\n«B   "share": 1,\n»  "z": 1\n}\n',
        "a.yml": "«T share: 1\n»x: 1\ny: 1\nz: 1\n«B share: 1\n»",
        "a.toml": "«T share = 1\n»x = 1\ny = 1\nz = 1\n«B share = 1\n»",
        "requirements.txt": "«T share\n»x\ny\nz\n«B share\n»",
    }
)
def test_a_key_that_git_would_keep_twice_is_kept_once(ladder, path, example):
    base, target, branch, twice = versions(example)

    assert ladder.by_git(base, target, branch).decode() == twice
    assert ladder.merge(path, base, target, branch) == target


def test_one_new_key_keeps_the_comment_that_each_side_gave_it(ladder):
    sides = "Z=1\n", "Z=1\n# For mail\nA=1\n", "Z=1\n# Optional\nA=1\n"

    assert ladder.merge(".env.example", *sides) == "Z=1\n# For mail\n# Optional\nA=1\n"


def test_an_object_that_both_begin_is_begun_once(ladder):
    base, *sides, both = (
        json.dumps({"app": 1} | ({"menu": dict.fromkeys(keys, 1)} if keys else {}), indent=2)
        for keys in ("", "t", "b", "bt")
    )
    assert json.loads(ladder.merge("en.json", base, *sides)) == json.loads(both)


def test_a_list_that_one_side_spreads_over_lines_stays_spread(ladder):
    base, target = (f'[project]\ndependencies = ["a"{more}]\n' for more in ("", ', "c"'))
    branch = '[project]\ndependencies = [\n    "a",\n    "b",\n]\n'

    merged = ladder.merge("pyproject.toml", base, target, branch)

    assert merged == branch.replace('"b",\n', '"b",\n    "c",\n')


def test_a_file_that_one_side_sorts_and_indents_anew_takes_the_others_key_in_its_place(ladder):
    def written(keys, indent):
        return json.dumps({key: {"x": 1} for key in keys}, indent=indent)

    sides = written("fbdag", 2), written("abdfg", "\t"), written("fbdagc", 2)

    assert ladder.merge("en.json", *sides) == written("abcdfg", "\t")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("last", ["", "\n"])
def test_encoding_and_line_ends_survive(ladder, encoding, line_end, last):
    texts = versions('{\n  "z": "é"«T ,\n  "t": 2»«B ,\n  "b": 3»\n}' + last)
    *sides, expected = (text.replace("\n", line_end).encode(encoding) for text in texts)

    assert ladder.answer("a.json", *sides).content == expected


def test_properties_in_latin_1_keep_their_bytes(ladder):
    *sides, expected = (text.encode("latin-1") for text in versions("z=é\n«T t=ü\n»«B b=ß\n»"))

    assert ladder.answer("a.properties", *sides).content == expected


MANIFESTS = {
    "package.json": '{{\n  "devDependencies": {{\n    "lodash.merge": "^{}"\n  }}\n}}\n',
    "composer.json": '{{"require": {{"a/b": "~{}"}}}}\n',
    "pnpm-workspace.yaml": 'catalog:\n  "@a/b": ^{}\n',
    "Cargo.toml": '[dependencies]\nserde = {{ version = "{}", features = ["derive"] }}\n',
    "pyproject.toml": '[project]\ndependencies = ["httpx[http2]>={},<9"]\n',
    "requirements/dev.txt": "pytest=={}  # tests\n",
    "go.mod": "module m\n\nrequire (\n\texample.com/a/v2 v{} // indirect\n)\n",
}


@pytest.mark.parametrize("path", MANIFESTS)
def test_of_two_raised_versions_the_higher_wins_within_one_major(ladder, path):
    def merge(*numbers):
        return ladder.merge(path, *map(MANIFESTS[path].format, numbers))

    highest = MANIFESTS[path].format("2.10.0")
    assert merge("2.1.0", "2.9.0", "2.10.0") == merge("2.1.0", "2.10.0", "2.9.0") == highest
    for other in ("3.0.0", "2.0.9", "2.11.0-rc.1"):
        with pytest.raises(Conflict):
            merge("2.1.0", "2.9.0", other)


@pytest.mark.parametrize(
    ("path", "frame", "line", "shared"),
    [
        ("package.json", '{{"dependencies": {{\n{}"z": "*"}}}}\n', '"{}": {},\n', '"catalog:"'),
        ("Cargo.toml", "[dependencies]\n{}", "{} = {}\n", "{ workspace = true }"),
    ],
)
def test_a_version_is_not_added_to_a_list_whose_versions_have_moved_to_the_workspace(
    ladder, path, frame, line, shared
):
    def manifest(names, version):
        return frame.format(
            "".join(line.format(name, version.replace("N", name)) for name in names)
        )

    with pytest.raises(Conflict, match="takes the versions out"):
        ladder.answer(
            path, manifest("123", '"1.N"'), manifest("123", shared), manifest("1234", '"1.N"')
        )


def test_to_a_caret_each_minor_version_below_one_is_a_major(ladder):
    with pytest.raises(Conflict):
        ladder.answer(
            "package.json", *(MANIFESTS["package.json"].format(f"0.{n}.0") for n in "123")
        )


@pytest.mark.parametrize(
    ("path", "example", "result"),
    [
        ("a.py", "def f():\n«T     t()\n»«B     b()\n»    z()\n", b"def f():\nz()\n"),
        ("a.json", '«T {"a": 1}»«B {"a": 2}»', b'{"a": 1,,'),
        ("a.json", '{"a": «T 0→1»}', b'{"a": 1,}'),
        ("a.json", '{"a": «T 0→1»}', b'{"a": \0'),
        ("a.ts", "f(«T 0→1»);\n", b""),
    ],
)
def test_a_merge_that_was_made_elsewhere_must_suit_the_files_own_tools(
    ladder, path, example, result
):
    file = FileMerge(ladder.git, path, Sides(*(text.encode() for text in versions(example)[:3])))

    file.check(file.contents.target)
    with pytest.raises(Conflict):
        file.check(result)


def test_a_version_that_is_no_dependency_is_not_raised(ladder):
    with pytest.raises(Conflict, match="version"):
        ladder.answer("package.json", *(f'{{"version": "1.{minor}.0"}}' for minor in range(3)))


def test_a_new_marker_does_not_bring_back_a_package_that_was_removed(ladder):
    lists = ('"a", "foo>=1"', '"a"', '"a", "foo>=2; os_name == \'nt\'"')

    with pytest.raises(Conflict):
        ladder.answer(
            "pyproject.toml", *(f"[project]\ndependencies = [{each}]\n" for each in lists)
        )


def test_the_later_date_in_a_catalogs_header_wins(ladder):
    dated = MESSAGES.replace('"Language', '"POT-Creation-Date: 2024-0{}-01\\n"\n"Language').format

    assert ladder.merge("de.po", dated(1), dated(2), dated(3)) == dated(3)
