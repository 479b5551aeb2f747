import codecs

import pytest

from queues.engine.config import SIZE_LIMIT_BYTES, ConfigError, parse_config
from queues.engine.pipeline.layout import Layout
from tests.support.projects import kit_config
from tests.support.trees import tree_of

CLEAN = '[queue]\nmethod = "squash"\nverify = ["""npm test\nnpm run lint""", "echo é"]\n'
PROJECT = {"drizzle.config.ts": kit_config("sqlite"), "src/schema.ts": "", "drizzle/0000_a.sql": ""}
DB = '[namespaces.db]\nkind = "drizzle"\n'


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" = ", "\t=\t").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert parse_config(saved) == parse_config(CLEAN.encode())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[queue]\nisolaton = 'strict'", "unknown key `queue.isolaton`. Did you mean `isolation`?"),
        ("[qeue]", "Did you mean `queue`?"),
        ("verify = []", "It belongs under [queue]"),
        ("[queue]\nverify = 'npm test'", "`queue.verify`"),
        ("[scopes.web]\npath = ['web']", "`scopes.web.paths` is missing"),
        ("[queue.scopes.web]\npaths = ['web']", "It belongs outside"),
        ("[queue]\nwindow = '8'", "`queue.window` is '8'"),
        ("[queue]\nwindow =\xa08", "no-break space"),
        ("[queue]\ntimeout = 0", "`queue.timeout`"),
        ("[queue]\nenv = { 'A B' = 'x' }", "`queue.env"),
        ("[queue]\n\nmethod = squash", "line 3"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * (SIZE_LIMIT_BYTES + 1), "larger than"),
        ("[namespaces.db]", "needs a `kind`"),
        ("[namespaces.db]\nkind = 'drizle'", "Did you mean `drizzle`?"),
        ("[namespaces.general]\nkind = 'drizzle'", "Choose another name"),
        (DB + "source = []", "Did you mean `sources`?"),
        (DB + "directory = '../out'", "leads out of the repository"),
        (DB + "directory = 'drizle'", "holds no journal"),
        (DB + "sources = ['src\\schema.ts']", "with / between"),
        (DB + "bootstrap = 'roles.sql'", "there is no file roles.sql"),
        (DB + DB.replace("db", "twin"), "`db` and `twin`"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_its_cause(tmp_path, text, words):
    with pytest.raises(ConfigError) as refused:
        Layout.read(tree_of(tmp_path, {**PROJECT, ".factoryops.toml": text}))
    assert words in str(refused.value)


def test_a_namespaces_table_replaces_detection(tmp_path):
    text = DB + "workdir = '.'\ndirectory = './drizzle/'\nsources = ['db/**']"
    layout = Layout.read(tree_of(tmp_path, {**PROJECT, ".factoryops.toml": text}))

    assert [layout.lanes([path]) for path in ("db/a/b.ts", "drizzle/1.sql", "src/schema.ts")] == [
        ["db"],
        ["db"],
        ["general"],
    ]
