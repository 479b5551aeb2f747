"""GitHub's published OpenAPI description, as the judge of each request and answer."""

import fcntl
import json
import re
import subprocess
import tarfile

from jsonschema import Draft4Validator

_PACKAGE = "@octokit/openapi@24.0.0"
_MEMBER = "package/generated/api.github.com.json"
_ANYTHING = {"is_nullable": True}
_BLANKS = {"integer": 1, "number": 1, "boolean": False, "array": [], "string": "x"}


def fetch(shared_folder):
    file = shared_folder / "github.json"
    with (shared_folder / "github.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            argv = ["npm", "pack", "--silent", _PACKAGE]
            name = subprocess.check_output(argv, cwd=shared_folder, text=True).strip()
            with tarfile.open(shared_folder / name) as archive:
                file.write_bytes(archive.extractfile(_MEMBER).read())
    return Description(json.loads(file.read_bytes(), object_hook=_with_null))


def _with_null(schema):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    if schema.get("nullable") is True:
        del schema["nullable"]
        return {"anyOf": [schema, {"type": "null"}], "is_nullable": True}
    return schema


class Description:
    def __init__(self, document):
        self._document = document
        self._paths = [
            (re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path)), item)
            for path, item in sorted(document["paths"].items(), key=lambda pair: pair[0].count("{"))
            if "-" not in "".join(re.findall(r"\{.*?\}", path))
        ]

    def operation(self, method, path, query, body):
        """The one that the request is for, and the values in its path."""
        matches = ((pattern.fullmatch(path), item) for pattern, item in self._paths)
        found = [(m, item[method.lower()]) for m, item in matches if m and method.lower() in item]
        assert found, f"GitHub has no {method} {path}"
        match, operation = found[0]
        known = {p["name"]: p for p in map(self._resolved, operation.get("parameters", ()))}
        for name, value in query.items():
            schema = self._resolved(known[name]["schema"])
            self._validate(int(value) if schema["type"] == "integer" else value, schema)
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self._validate(self._filled(body, schema, adds=False), schema)
        return operation, match.groupdict()

    def answer(self, operation, status, facts):
        """The facts, with a blank for each further member that GitHub always sends."""
        if status >= 400:
            return facts
        content = self._resolved(operation["responses"][str(status)])["content"]
        schema = content["application/json"]["schema"]
        self._validate(whole := self._filled(facts, schema), schema)
        return whole

    def _filled(self, facts, schema, adds=True):
        schema = self._resolved(schema)
        if facts is None or (facts is ... and schema.get("is_nullable")):
            return None
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return self._first_that_fits(facts, schema, choices, adds)
        if "allOf" in schema:
            parts = list(map(self._resolved, schema["allOf"]))
            members = {name: one for part in parts for name, one in part["properties"].items()}
            required = [name for part in parts for name in part.get("required", ())]
            schema = {"properties": members, "required": required}
        if isinstance(facts, list):
            return [self._filled(one, schema["items"], adds) for one in facts]
        if facts is ... and schema.get("type", "object") != "object":
            return schema["enum"][0] if "enum" in schema else _BLANKS[schema["type"]]
        if facts is ... or isinstance(facts, dict):
            given = dict.fromkeys(schema.get("required", ()) if adds else (), ...)
            given |= {} if facts is ... else facts
            # A member that GitHub does not describe is a KeyError.
            members = schema.get("properties", {})
            members = dict.fromkeys(schema.get("required", ()), _ANYTHING) | members
            return {name: self._filled(one, members[name], adds) for name, one in given.items()}
        return facts

    def _first_that_fits(self, facts, schema, choices, adds):
        for choice in choices:
            try:
                self._validate(whole := self._filled(facts, choice, adds), schema)
                return whole
            except (KeyError, AssertionError):
                continue
        raise AssertionError(f"{facts} fits none of its schemas")

    def _validate(self, value, schema):
        rooted = {"allOf": [schema], "components": self._document["components"]}
        error = next(Draft4Validator(rooted).iter_errors(value), None)
        assert error is None, error.message

    def _resolved(self, node):
        while "$ref" in node:
            _root, _components, kind, name = node["$ref"].split("/")
            node = self._document["components"][kind][name]
        return node
