"""Code, by its syntax tree."""

import pytest

from queues.engine.merge.structure.nodes import Conflict
from tests.merge.examples import cases, versions

INSERTIONS = {
    "a.ts: imports": (
        'import a from "a";\n«B import b from "b";\n»«T import c from "c";\n»\nuse();\n'
    ),
    "a.ts: names": 'import { z«T , t»«B , type B» } from "x";\n',
    "a.ts: effects": 'import "a";\n«T import "z";\n»«B import "b";\n»',
    "a.ts: import and code": 'import z from "z";\n«B import b from "b";\n»«T \nconst t = 1;\n»',
    "index.ts: barrel": (
        'export * from "./a";\n«B export * from "./b";\n»«T export { c } from "./c";\n»'
    ),
    "a.ts: keys": "const o = {\n  z: 1«T ,\n  t: 2»«B ,\n  b»\n};\n",
    "a.ts: union": 'type K =\n  | "z"«T \n  | "t"»«B \n  | "b"»;\n',
    "a.ts: members": "interface I {\n  z: 1;\n«T   t(): 2;\n»«B   b?: 3;\n»}\n",
    "a.ts: injected members": (
        "class A {\n  constructor(\n«T     private t: T,\n»«B     private b: B,\n»  ) {}\n}\n"
    ),
    "a.rs: platforms": (
        "fn z() {}\n«T #[cfg(unix)]\nfn f() {}\n»«B #[cfg(windows)]\nfn f() { z() }\n»"
    ),
    "a.ts: under a heading": "const r = [\n  z,\n  // Add routes here\n«T   t,\n»«B   ...b,\n»];\n",
    "a.py: dataclass": "@dataclass\nclass C:\n    z: int\n«B     b: str\n»«T     t: int = 0\n»",
    "a.py: defaults": "def f(z«T , t=1»«B , b=2»):\n    pass\n",
    "a.ts: enum": "enum E {\n  Z,\n«T   T,\n»«B   B,\n»}\n",
    "a.ts: decorators": (
        "class C {\n«T   @Get()\n  t() {}\n\n»«B   @Get()\n  b() {}\n\n»  @Get()\n  z() {}\n}\n"
    ),
    "a.ts: cases": (
        "switch (x) {\n«T   case 1:\n    t();\n    break;\n»«B   case 2:\n    b();\n    break;\n»"
        "  default:\n    z();\n}\n"
    ),
    "a.ts: chain": (
        'const app = new Hono()\n  .route("/z", z)«T \n  .route("/t", t)»«B \n  .route("/b", b)»;\n'
    ),
    "a.js: routes": 'app.use(z);\n«T app.get("/t", t);\n»«B app.get("/b", b);\n»\napp.listen();\n',
    "a.js: tests": (
        'describe("d", () => {\n  it("z", () => {\n    z();\n  });\n'
        '«T \n  it("t", () => {\n    z();\n  });\n»«B \n  it("b", () => {\n    z();\n  });\n»});\n'
    ),
    "a.tsx": (
        'x = (\n  <R z«T  t»«B  b={1}»>\n«T     <P path="/t" />\n»'
        '«B     <P path="/b" />\n»  </R>\n);\n'
    ),
    "a.go: gap in the grammar": "package a\n\nvar z = new(-6.0)\n«T var t int\n»«B var b int\n»",
    "a.ts: imported types": (
        'z();\n«T let t: import("t").T[];\n»«B const b = await real<typeof import("b")>();\n»'
    ),
    "a.ts: like names": "z();\n«T const userPosts = 1;\n»«B const user = 2, userPostsUrl = 3;\n»",
    "a.rs: vector": (
        'fn f() {\n    let v = vec![\n        z(1, 2),\n«T         t::new("t"),\n»'
        "«B         B { b: 3, c: 4 },\n»    ];\n}\n"
    ),
    "Makefile": (
        ".PHONY: z«T  t»«B  b»\nZ = 1\n«T T = 1\n»«B B ?= \\\n  2\n»\nz:\n\tz\n"
        "«T \n# Why\nt: z\n\tt\n\n\tdone\n»«B \nb:\n\tb\n\n\tdone\n»"
    ),
    "a.py: imports": "from x import a«B , b»«T , c»\n",
    "a.py: functions": (
        "def z():\n    pass\n«T \n\n@d\ndef t():\n    pass\n»«B \n\n# B\ndef b():\n    pass\n»"
    ),
    "a.py: levels": "class Z:\n    z = 1\n«B     b = 1\n»«T \n\nclass T:\n    t = 1\n»",
    "urls.py": (
        'urls = [\n    path("z/", z),\n«T     path("t/", t),\n»«B     path("b/", b),  # b\n»]\n'
    ),
    "a.py: keywords": "call(z«T , t=1»«B , b=2»)\n",
    "a.py: branches": "if z:\n    z()\n«T elif t:\n    t()\n»«B elif b:\n    b()\n»",
    "a.go": (
        'package a\n\nimport (\n\t"a"\n«B \t"b"\n»'
        '«T \t"c"\n»)\n\ntype S struct {\n\tZ int\n«T \tT int\n»'
        "«B \tB int\n»}\n«T \nfunc (s *S) F() {}\n\nfunc init() {}\n»«B \nfunc (o O) F() {}\n»"
    ),
    "a.go: cases": (
        "package a\n\nfunc f() {\n\tswitch x {\n\tcase z«T , t»«B , b»:\n\t\tg()\n\t}\n}\n"
    ),
    "a.rs": (
        "use x::{a«B , b»«T , c»};\n\nenum E {\n    Z,\n«T     T(u8),\n»«B     B,\n»}\n"
        "«T \n#[test]\nfn t() {}\n»«B \n#[test]\nfn b() {}\n»"
    ),
    "a.rs: arms": (
        "fn f() {\n    match x {\n«T         1 => t(),\n»"
        "«B         2 => b(),\n»        _ => z(),\n    }\n}\n"
    ),
    "A.java": (
        "import a.A;\n«B import a.B;\n»«T import a.C;\n»\nclass K {\n  enum E { Z«T , T»«B , B» }\n"
        "«T \n  @Test\n  void f(int t) {}\n»«B \n  @Test\n  void f(String b) {}\n»}\n"
    ),
    "A.kt": (
        "import a.A\n«B import a.B\n»«T import a.C\n»\nenum class E { Z"
        "«T , T»«B , B» }\n\nclass K {\n"
        "    val z = 1\n«T     fun f(t: Int) = 1\n»«B     fun f(b: String) = 2\n»}\n"
    ),
    "routes.rb": 'draw do\n  root "z#z"\n«T   resources :t\n»«B   get "/b", to: "b#b"\n»end\n',
    "a.rb": (
        "class A\n  Z = { z: 1«T , t: 2»«B , b: 3» }\n"
        "«T \n  def f\n  end\n»«B \n  def self.f\n  end\n»end\n"
    ),
    "Gemfile": 'gem "z"\n«T gem "t", "~> 1.0"\n»«B gem "b"\n»',
    "A.cs": (
        "using A;\n«B using B;\n»«T using C;\n»\nclass K\n{\n    Version z;\n«T     Version t;\n»"
        "«B     Version b;\n    public int B { get; set; }\n»}\n"
    ),
    "a.php": (
        "<?php\nuse A\\A;\n«B use A\\B;\n»"
        "«T use A\\C;\n»\nclass K {\n  const Z = ['z' => 1«T , 't' => 2»"
        "«B , 'b' => 3»];\n«T   function t() {}\n»«B   function b() {}\n»}\n"
    ),
    "a.css": ".z {\n  top: 0;\n«T   left: 0;\n»«B   color: red;\n»}\n«T \n.t {}\n»«B \n.b {}\n»",
    "a.sql": (
        "CREATE TABLE z (\n  id int«T ,\n  t text»«B ,\n  b text»\n);\n"
        "«T \nCREATE TABLE t (id int);\n»«B \n-- b\nCREATE INDEX b ON z (id);\n»"
    ),
    "schema.prisma": (
        "model Z {\n  id Int @id\n«B   b Int\n»«T \n  @@index([id])\n»}\n"
        "«T \n/// T\nmodel T {\n  id Int @id\n}\n»«B \nmodel B {\n  id Int @id\n}\n»"
    ),
    "A.vue": (
        '<template>\n  <p z«T  t="1"»«B  :b="2"» />\n</template>\n\n<script setup lang="ts">\n'
        'import { z«T , t»«B , b» } from "x";\n</script>\n'
    ),
}


@cases(INSERTIONS)
def test_whole_items_that_both_sides_insert_are_kept(ladder, path, example):
    ladder.assert_merges(path, example, "insertions")


@cases({key: INSERTIONS[key] for key in ("a.py: functions", "a.go", "a.tsx", "schema.prisma")})
def test_insertions_need_no_judge_and_keep_their_line_ends(ladder, path, example):
    *sides, expected = versions(example.replace("\n", "\r\n"))

    assert ladder.merge(path, *sides, merges_edits=False) == expected


@cases(
    {
        "a.ts: one statement": "const «T a→first» = call(«B 1→2», z);\n",
        "a.ts: neighbours": "let a = «T 1→2»;\nlet b = «B 1→2»;\n",
        "a.ts: removed import": 'import { «T a, →»b«B , c» } from "x";\n',
        "a.py: signature": "def f(a«T : int»)«B  -> str»:\n    pass\n",
        "a.go: edit and insertion": "package a\n\nconst (\n\tA = «T 1→2»\n«B \tB = 3\n»)\n",
        "a.rs: derive": "/// A\n#[derive(Debug«T , Clone»«B , serde::Serialize»)]\nstruct A;\n",
        "a.py: first members": "class A:\n«S     pass\n→»«T     t = 1\n»«B     b = 1\n»",
        "a.ts: step of a chain": "x.a(«B 1»)«T .b()»;\n",
        "a.css": ".a {\n  top: «T 0→1px»;\n  left: «B 0→2px»;\n}\n",
        "schema.prisma": "model A {\n  id «T Int→BigInt» @id«B  @unique»\n}\n",
    }
)
def test_edits_to_different_nodes_merge_only_where_they_will_be_judged(ladder, path, example):
    ladder.assert_merges(path, example, "syntax")
    ladder.refusal(path, example, merges_edits=False)


DECLARATIONS = {
    "a.ts": ("{}", "export function twice() {{ return {}; }}\n", "let z{};\n"),
    "b.ts": ("const o = {{\n{}}};\n", "  twice: {},\n", "  z{}: 0,\n"),
    "c.ts": ("{}", 'import {{ twice }} from "m{}";\n', 'import z{0} from "z{0}";\n'),
    "a.py": ("{}", "def twice():\n    return {}\n", "z{} = 0\n"),
    "b.py": ("class A:\n{}", "    twice = {}\n", "    z{} = 0\n"),
    "a.go": ("package a\n{}", "func twice() int {{ return {} }}\n", "var z{} int\n"),
    "a.rs": ("{}", "fn twice() -> u8 {{ {} }}\n", "struct Z{};\n"),
    "A.java": ("class A {{\n{}}}\n", "  int twice(int a) {{ return {}; }}\n", "  int z{};\n"),
    "A.kt": ("{}", "fun twice() = {}\n", "val z{} = 0\n"),
    "a.rb": ("class A\n{}end\n", "  def twice\n    {}\n  end\n", "  Z{} = 0\n"),
    "A.cs": ("class A {{\n{}}}\n", "  int twice = {};\n", "  int z{};\n"),
    "a.php": ("<?php\n{}", "function twice() {{ return {}; }}\n", "z({});\n"),
    "a.css": (".a {{\n{}}}\n", "  --twice: {};\n", "  --z{}: 0;\n"),
    "a.sql": ("{}", "CREATE TABLE twice (a{} int);\n", "SELECT {};\n"),
    "a.prisma": ("model A {{\n{}}}\n", "  twice Int @default({})\n", "  z{} Int\n"),
}


@pytest.mark.parametrize("path", DECLARATIONS)
def test_one_name_declared_twice_is_a_conflict_even_where_git_sees_none(ladder, path):
    frame, declaration, filler = DECLARATIONS[path]
    one, two, old = declaration.format(1), declaration.format(2), "".join(map(filler.format, "123"))

    for branch in (two + old, old + two):
        with pytest.raises(Conflict, match="twice"):
            ladder.answer(path, *map(frame.format, (old, one + old, branch)))
    assert ladder.merge(path, *map(frame.format, (old, one + old, old + one))) == frame.format(
        one + old
    )


@cases(
    {
        "a.ts: one string": 'say("«T a→b» and «B c→d»");\n',
        "a.css: one length": ".a { top: «T 10→12»«B px→em»; }\n",
        "a.ts: directive": '«T import t from "t";\n»«B "use client";\n»z();\n',
        "a.py: future": "«T import t\n»«B from __future__ import annotations\n»z()\n",
        "a.py: labelled statement": 'z()\n«T t()\nrun("COMMIT")\n»«B b()\nrun("COMMIT")\n»',
        "a.ts: two orders": "x = ['z'«T , 'a', 'b'»«B , 'b', 'a'»];\n",
        "a.ts: a case regrouped": (
            "switch (x) {\n  case 1:\n«T   case 2:\n»«B     b();\n»    z();\n}\n"
        ),
        "a.rb: private": (
            "class C\n  Z = 1\n«T   private\n  def t\n  end\n»«B   def b\n  end\n»end\n"
        ),
        "a.py: main": 'z()\n«T if __name__ == "__main__":\n    t()\n»«B def b():\n    pass\n»',
        "a.ts: catch-all": "r = [\n«T   { path: '*' },\n»«B   { path: '/b' },\n»];\n",
        "a.ts: two defaults": "z();\n«T export { t as default };\n»«B export default b;\n»",
        "a.ts: class and type": "z();\n«T export class A {}\n»«B export type A = 1;\n»",
        "a.js: one route apart": '«T app.get("/a", t);\n»x();\ny();\nz();\n«B app.get("/a", b);\n»',
        "a.go: one package name": (
            'package a\nimport (\n«T \t"math/rand"\n»«B \t"crypto/rand"\n»)\n'
        ),
        "a.rs: one name": "use z::Z;\n«T use t::{Error, T};\n»«B use b::Error;\n»",
        "a.rs: one trait": "#[derive(Debug«T , Serialize»«B , serde::Serialize»)]\nstruct A;\n",
        "a.rs: format": 'fn f() {\n    println!("", z«T , t»«B , b»);\n}\n',
        "a.py: two bodies": "def f():\n«S     pass\n→»«T     t()\n»«B     b()\n»",
        "Makefile: one target": "«T a:\n\tt\n»x:\ny:\nz:\n«B a:\n\tb\n»",
        "Makefile: one variable": "Z = 1\n«T A = 1\n»«B A := 2\n»",
        "Makefile: one recipe": "z:\n\tz«S  \\\n»«T \tt»«B \tb»\n",
        "Makefile: condition": "ifdef A\nZ = 1\n«T else\nT = 1\n»«B B = 1\n»endif\n",
        "a.ts: arguments": "call(z«T , t»«B , b»);\n",
        "a.ts: one route twice": "z();\n«T app.get(\"/a\", t);\n»«B app.get('/a', b);\n»",
        "a.ts: one variable twice": "z();\n«T x.y = 1;\n»«B x.y = 2;\n»",
        "a.ts: one enum value": "enum E {\n  Z = 1,\n«T   T = 2,\n»«B   B = 2,\n»}\n",
        "a.ts: after a return": "function f() {\n  z();\n«T   return t;\n»«B   b();\n»}\n",
        "a.ts: shared statement": "z();\n«T t();\ntick();\n»«B b();\ntick();\n»y();\n",
        "a.ts: removed and used": '«T import { a } from "a";\n→»«B const b = a();\n»z();\n',
        "a.py: renamed and used": (
            "def «T old→new»():\n    pass\n«B \n\nx = old()\n»«T \n\ny = 1\n»"
        ),
        "a.ts: a side does not parse": "let z;\n«T let t = (;\n»«B let b;\n»",
        "a.py: one of a tuple left": "x = («T a, →»b«B , c→»)\n",
        "a.py: in a string": 'x = """\nz\n«T t\n»«B b\n»"""\n',
        "a.ts: each call changed": (
            "save(user, db«T , log»);\nz();\nsave(user, db«T , log»);\n«B save(user, db);\n»"
        ),
    }
)
def test_what_is_unsure_is_passed_on(ladder, path, example):
    ladder.refusal(path, example)


@pytest.mark.parametrize(
    "other", ["", "function g() {\n  other();\n}\n", "function f() {\n  run(3);\n}\n"]
)
def test_an_edit_against_a_removal_or_another_edit_is_a_conflict(ladder, other):
    base, edited = (f"z();\nfunction f() {{\n  run({number});\n}}\n" for number in (1, 2))

    for sides in ((edited, f"z();\n{other}"), (f"z();\n{other}", edited)):
        with pytest.raises(Conflict):
            ladder.answer("a.js", base, *sides)


@pytest.mark.parametrize(
    "example",
    [
        "switch (x) {\n«T   case 1:\n»«B   case 2:\n    return b;\n»  case 3:\n    z();\n}\n",
        '«T import t from "t";\n»«B // @ts-nocheck\n»z();\n',
        "z();\n«T const t = y\n»«B [1].map(b)\n»",
    ],
)
def test_the_targets_insertion_may_not_run_on_into_the_branchs(ladder, example):
    with pytest.raises(Conflict):
        ladder.answer("a.js", *versions(example)[:3])


def many(line, count=25):
    return "".join(line.format(number) for number in range(count))


@pytest.mark.parametrize(
    ("example", "reason"),
    [
        (many("let a{0} = «T 1→2»;\nlet b{0} = «B 3→4»;\nx{0}();\ny{0}();\n", 3), "in 3 places"),
        (f"«T {many('a{}();' + chr(10), 3)}→»«B b();\n»z();\n", "most of a list"),
        ("z();\n«T old();\n→»«B more();\n»y();\n", "takes something out"),
        ("z();\n«T let listApiKeys;\n»«B let apiKeys;\n»", "two names for one thing"),
        ("x = {\n«T   sentAt: 1,\n»«B   log: y.sentAt,\n»};\n", "both sides bring in sentAt"),
        ("«T save→store»(user, db);\n«B if (a) save(user, db);\n»", "adds one more"),
        (
            "let z = «T 1→2»;\n«B let b = api.get(url).body;\n»«T let t = api.get(url).body;\n»",
            "one thing",
        ),
        (f"«S {many('let shared{};' + chr(10))}»«T let t;\n»«B let b;\n»", "a copy"),
    ],
)
def test_a_merge_that_is_right_by_its_structure_alone_is_doubted(ladder, example, reason):
    assert reason in ladder.refusal("a.ts", example)


def test_what_both_sides_move_is_not_kept_twice(ladder):
    moved = "open(first, second);\n"
    texts = (
        f"{top}function a() {{\n{inner}}}\nfunction b() {{\n{other}}}\nz();\n{last}"
        for top, inner, other, last in (
            (moved, "", "", ""),
            ("", moved, "", "t();\n"),
            ("", "", moved, "b();\n"),
        )
    )

    with pytest.raises(Conflict, match="twice"):
        ladder.answer("a.js", *texts)


def test_an_assertion_that_both_sides_add_amid_others_is_kept_once(ladder):
    *sides, both = (
        "z()\n" + "".join(f"assert {name}\n" for name in names) for names in ("", "ts", "bs", "tbs")
    )

    assert ladder.merge("a.py", *sides) == both


def test_new_entries_of_one_line_follow_the_other_sides_new_indentation(ladder):
    def written(indent, *more):
        return "x = {\n" + "".join(f"{indent}{line},\n" for line in ("z: 1", *more)) + "};\n"

    base, tabs = written("  "), written("\t", "t: 2")

    assert ladder.merge("a.ts", base, tabs, written("  ", "b: 3")) == written("\t", "t: 2", "b: 3")
    assert ladder.merge("a.ts", base, written("  ", "b: 3"), tabs) == written("\t", "b: 3", "t: 2")
    with pytest.raises(Conflict, match="indented"):
        ladder.answer("a.ts", base, tabs, written("  ", "b: `\n  text`"))


def test_an_edit_does_not_go_to_an_element_that_has_been_put_around_its_own(ladder):
    inner = "<div a={one} b={two}>text</div>"
    texts = inner, f"<div>{inner}</div>", inner.replace("<div", "<div c")

    with pytest.raises(Conflict):
        ladder.answer("a.tsx", *(f"x = {text};\n" for text in texts))


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("a.ts", ["", *(f'import {{ {n} }} from "x";\n' for n in ("a, t", "a, b", "a, b, t"))]),
        ("a.py", ["", *(f"from x import {names}\n" for names in ("t", "b", "t, b"))]),
        (
            "a.py",
            [
                f"from x import {n}\n"
                for n in ("a", "(\n    a,\n    t,\n)", "a, b", "(\n    a,\n    b,\n    t,\n)")
            ],
        ),
    ],
)
def test_imports_from_one_module_become_one_statement(ladder, path, texts):
    *sides, expected = (f"{text}z()\n" for text in texts)

    assert ladder.merge(path, *sides) == expected


def test_go_is_lined_up_afresh_unless_its_authors_do_not_line_it_up(ladder):
    def struct(*lines):
        return "package a\n\ntype S struct {\n" + "".join(f"\t{x}\n" for x in lines) + "}\n"

    base, branch = struct("ID int `a`"), struct("ID int  `a`", "On bool `c`")

    assert ladder.merge(
        "a.go", base, struct("ID    int    `a`", "Email string `b`"), branch
    ) == struct("ID    int    `a`", "Email string `b`", "On    bool   `c`")
    assert ladder.merge("a.go", base, struct("ID int `a`", "Email string `b`"), branch) == struct(
        "ID int  `a`", "Email string `b`", "On bool `c`"
    )


def table(name, *columns):
    lines = "".join(f'  {column}: text("{column}"),\n' for column in columns)
    return f'\nexport const {name} = table("{name}", {{\n{lines}}});\n'


def test_a_table_that_both_sides_have_is_kept_once(ladder):
    base, copied, own = (table(name, "id") for name in ("old", "copied", "own"))

    assert ladder.merge("a.ts", base, base + copied, base + copied + own) == base + copied + own
    assert ladder.merge("a.ts", base, base + own + copied, base + copied) == base + own + copied


def test_a_column_that_both_add_to_a_source_is_left_to_the_proof_only_if_one_runs(ladder):
    sides = (
        table("a", "id"),
        table("a", "id", "bio"),
        table("a", "id", "bio").replace('t("b', 't("x'),
    )

    assert ladder.merge("a.ts", *sides, is_source=True, is_proved=True).count("bio:") == 2
    with pytest.raises(Conflict, match=r"a\.bio"):
        ladder.answer("a.ts", *sides, is_source=True)
