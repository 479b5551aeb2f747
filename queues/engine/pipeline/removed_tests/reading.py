"""Recognise test files, tests and skips by the conventions of the usual runners. Nothing is run.

Skips in comments and in strings do not count. A test that a runner's config leaves out is not seen.
"""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from registry.globs import Patterns

_JAVASCRIPT = "{js,jsx,mjs,cjs,ts,tsx,mts,cts}"
_BY_NAME = Patterns(
    [
        "**/{test_*,*_test,tests}.py",
        f"**/{{*.test,*.spec,*.cy,*[-_]test,*[-.]e2e-spec,test-*,test}}.{_JAVASCRIPT}",
        "**/*_test.{go,rb,exs,dart,c,cc,cpp,sh}",
        "**/{*_spec,test_*}.rb",
        "**/*{Test,Tests,IT}.{java,kt,scala,groovy,cs,php,swift}",
        "**/{test,test[-_]*,*.test}.sh",
        "**/*.{bats,feature}",
    ]
)
# These hold helpers too, so their content decides.
_BY_CONTENT = Patterns(
    [
        f"**/{{test,tests,__tests__,spec,e2e}}/**/*.{_JAVASCRIPT}",
        "**/src/test/**/*.{java,kt,scala,groovy}",
        "**/*.rs",
    ]
)
_NEVER = Patterns(["**/{node_modules,vendor,fixtures,__fixtures__,testdata}"])

_TEST = re.compile(
    r"""
      \b(?:def|func|function)\s+(?:self\.)?((?:test|Test|Fuzz)\w*)
    | (?<![\w.])[xf]?(?:it|test|specify|scenario)(?:\.\w+){0,3}[\s(]{1,80}["'`](.{1,300}?)["'`]
    | (?:@(?:Parameterized)?Test\b|\#\[(?:\w+::)?test\b|\[(?:Fact|Theory|Test|TestMethod)\b)
      (?s:.{0,300}?)\b(?:void|fun|fn|Task)\s+(\w+)
    | ^\s{0,40}Scenario(?:\ Outline)?:\ *(.+)
    """,
    re.VERBOSE | re.MULTILINE,
)
_ASSERTION = re.compile(r"^[ \t]*(?:assert\b|expect\()", re.MULTILINE)
# An unclosed string ends with its line, which keeps the search linear.
_STRING_OR_COMMENT = re.compile(
    r'''(?s:""".*?"""|\'\'\'.*?\'\'\'|(?<![^\s])/\*.*?(?:\*/|\Z))'''
    r"""|"(?>\\.|[^"\\\n])*+"?|'(?>\\.|[^'\\\n])*+'?|`[^`]*+`"""
    r"|//(?!go:build).*|(?<![^\s])#(?!\[).*"
)
# `only` and its like skip every other test.
_JAVASCRIPT_SKIP = (
    r"\b(?:it|test|describe|suite|context|this|t|ctx)(?:\.\w+){0,2}"
    r"\.(?:skip|skipIf|runIf|only|todo|fixme|failing|fails)\b"
    r"|(?<![\w.])(?:xit|xtest|xdescribe|xcontext|fit|fdescribe)(?=[(.])"
    r"|(?<=[{,])\s{0,40}(?:skip|only|todo|ignore):(?= *(?:true\b|['\"`]))"
)
_JVM_SKIP = r"@(?:Disabled\w*|Ignore)\b|\bassume(?:True|False)\b|\benabled *= *false\b"
_SKIPS = {
    suffix: re.compile(pattern, re.MULTILINE)
    for suffixes, pattern in {
        "py": r"\bmark\.(?:skip|skipif|xfail)\b|\bpytest\.(?:skip|xfail|importorskip)\b"
        r"|@(?:unittest\.)?(?:skip(?:If|Unless)?\w*|expectedFailure)\b|\b(?:skipTest|SkipTest)(?=\()"
        r"|\braise (?:unittest\.)?SkipTest\b|\b__test__ *= *False\b|^collect_ignore\w*",
        "js jsx mjs cjs ts tsx mts cts": _JAVASCRIPT_SKIP,
        "go": r"\b\w+\.Skip(?:f|Now)?(?=\()|^//go:build ignore\b",
        "rs": r"#\[ignore\b",
        "rb": r"^[ \t]*(?:skip|pending|x(?:it|describe|context|specify|scenario)|fit)\b(?! *=)"
        r"|, *(?::skip\b|skip:)",
        "java kt scala groovy": _JVM_SKIP,
        "cs": r"\bSkip *=(?= *\")|(?<=[\[,]) *(?:Ignore|Explicit)\b|\bAssert\.(?:Ignore|Skip)\b",
        "php": r"\bmarkTest(?:Skipped|Incomplete)\b|->skip(?=\()",
        "swift": r"\bXCTSkip\w*|\.disabled(?=\()",
        "exs": r"@(?:module|describe)?tag +(?::skip\b|skip:)",
        "dart": r"@Skip\b|\bskip:(?= *(?:true\b|['\"]))",
        "c cc cpp": r"\bGTEST_SKIP\b|\bDISABLED_\w+",
        "bats": r"^[ \t]*skip\b",
        "feature": r"@(?:skip|ignore)\b",
    }.items()
    for suffix in suffixes.split()
}


@dataclass(frozen=True)
class Skip:
    marker: str
    # The test that it seems to belong to, by which it is known again after a move.
    test: str
    line: int


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: str

    @cached_property
    def _code(self) -> str:
        return _STRING_OR_COMMENT.sub(_blanked, self.text)

    @cached_property
    def _tests(self) -> list[re.Match[str]]:
        """A name may be a string, so they are found in the text, and kept if they begin in code."""
        found = _TEST.finditer(self.text)
        return [test for test in found if self._code[test.start()] == self.text[test.start()]]

    @property
    def names(self) -> set[str]:
        return set(map(_name, self._tests))

    @property
    def holds_tests(self) -> bool:
        if self.path in _BY_NAME:
            return bool(self.text.strip())
        has_assertion = not self.path.endswith(".rs") and _ASSERTION.search(self.text)
        return self.path in _BY_CONTENT and bool(self.names or has_assertion)

    def skips(self) -> Iterator[Skip]:
        if (pattern := _SKIPS.get(self.path.rpartition(".")[2])) is None:
            return
        tests, code = self._tests, self._code
        starts, ends = [test.start() for test in tests], [test.end() for test in tests]
        line, counted = 1, 0
        for match in pattern.finditer(code):
            line, counted = line + code.count("\n", counted, match.end()), match.end()
            # An annotation stands before its test, and a call inside it.
            is_annotation = re.match(r"@|#\[|mark\.|\[?Ignore", match[0].strip())
            if is_annotation:
                index = bisect.bisect_left(ends, match.end())
            else:
                index = bisect.bisect_right(starts, match.end()) - 1
            test = _name(tests[index]) if 0 <= index < len(tests) else ""
            yield Skip(match[0].strip(", \t\r\n"), test, line)


def may_concern_tests(path: str) -> bool:
    is_candidate = path in _BY_NAME or path in _BY_CONTENT or f"/{path}".endswith("/conftest.py")
    return is_candidate and path not in _NEVER


def _name(test: re.Match[str]) -> str:
    return next(filter(None, test.groups())).strip()


def _blanked(match: re.Match[str]) -> str:
    """Of the same length and lines. A string keeps its first quote."""
    return match[0][0] + re.sub(r"[^\n]", " ", match[0][1:])
