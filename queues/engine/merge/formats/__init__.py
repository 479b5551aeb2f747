"""The kinds of file that can be merged by their structure, and how each is known by its name."""

import re

from queues.engine.merge.formats import grammars
from queues.engine.merge.formats.base import Format
from queues.engine.merge.formats.changelog import Changelog
from queues.engine.merge.formats.code import Code
from queues.engine.merge.formats.components import Component
from queues.engine.merge.formats.gettext import Gettext
from queues.engine.merge.formats.ini_files import Ini
from queues.engine.merge.formats.json_files import Json
from queues.engine.merge.formats.line_lists import Ignores, Properties, Requirements, Variables
from queues.engine.merge.formats.makefiles import Makefile
from queues.engine.merge.formats.markdown import Markdown
from queues.engine.merge.formats.outlines import GoModule, Prisma
from queues.engine.merge.formats.schema_dumps import RailsSchema, SqlSchema
from queues.engine.merge.formats.toml_files import Toml
from queues.engine.merge.formats.yaml_files import Yaml

_LOGS = r"(change(log|s)|history|news|release.?notes)"
# The first that matches the end of a path decides.
_FORMATS: dict[str, type[Format] | None] = {
    # Only its own tool can make a lock file that is true.
    r"([^/]*[-._]lock|npm-shrinkwrap)\.(json|ya?ml|toml)": None,
    r"[^/]*\.(jsonc?|webmanifest|code-workspace|arb)|\.(babel|eslint|swc)rc": Json,
    r"[^/]*\.ya?ml": Yaml,
    r"[^/]*\.toml|Pipfile": Toml,
    r"[^/]*\.pot?": Gettext,
    r"[^/]*\.properties": Properties,
    r"[^/]*\.ini|setup\.cfg|\.(gitmodules|coveragerc|flake8)": Ini,
    r"[^/]*\.[a-z]*ignore": Ignores,
    r"([^/]*[-_.])?(requirements|constraints)([-_.][^/]*|/[^/]+)?\.(txt|in)": Requirements,
    # reStructuredText has Markdown's bullets, and its headings underlined with `=` and `-`.
    rf"(?i:{_LOGS}([-_.][^/]*)?\.(mdx?|markdown|rst))": Changelog,
    r"CHANGELOG": Changelog,
    r"[^/]*\.(mdx?|markdown)": Markdown,
    r"go\.(mod|work)": GoModule,
    r"(GNUm|M|m)akefile|[^/]*\.mk": Makefile,
    r"[^/]*\.prisma": Prisma,
    r"db/(\w+_)?schema\.rb": RailsSchema,
    r"db/((\w+_)?structure|schema)\.sql": SqlSchema,
    rf"[^/]*\.({'|'.join(grammars.CODE)})|Gemfile|Rakefile": Code,
    r"[^/]*\.(vue|svelte)": Component,
    r"[^/]*\.env(\.[^/]+)?|env\.(example|sample|template)": Variables,
}


def format_of(path: str) -> type[Format] | None:
    return next(
        (kind for name, kind in _FORMATS.items() if re.search(rf"(^|/)({name})\Z", path)), None
    )
