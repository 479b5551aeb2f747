"""GitLab's published OpenAPI description, as the judge of the stand-in's requests and answers.

It says less than GitHub's. It gives a list as its one item, has no nulls, and calls a member whose
type was never declared a string. So names are always checked, and types where they are declared.
"""

import yaml
from jsonschema import Draft4Validator

VARIABLE = "GITLAB_OPENAPI_FILE"
_TYPES = {"integer": int, "number": (int, float), "boolean": bool, "array": list}


class Description:
    def __init__(self, path):
        self._document = yaml.load(path.read_bytes(), yaml.CSafeLoader)

    def check(self, method, template, query, body, status, answer):
        operation = self._document["paths"][f"/api/v4{template}"][method.lower()]
        known = {row["name"]: row["schema"] for row in operation.get("parameters", ())}
        for name, value in query.items():
            assert value in known[name].get("enum", [value]), (template, name, value)
        if body is not None:
            schema = self._resolved(
                operation["requestBody"]["content"]["application/json"]["schema"]
            )
            assert body.keys() <= schema["properties"].keys(), (template, body)
            Draft4Validator(schema | {"components": self._document["components"]}).validate(body)
        if status < 400:
            content = operation["responses"][str(status)]["content"]
            self._check_answer(answer, content["application/json"]["schema"], template)

    def _check_answer(self, value, schema, where):
        is_member = schema.get("$ref", "").endswith("/APIEntitiesMember")
        schema = self._resolved(schema)
        members = schema.get("properties")
        if is_member:
            # Its entity merges the user's fields into itself, which the description misses.
            members = members | self._resolved(members["user"])["properties"]
        if isinstance(value, list) and (members or "items" in schema):
            for item in value:
                self._check_answer(item, schema.get("items") or {"properties": members}, where)
        elif value is not None and members:
            for name, inner in value.items():
                assert name in members, f"GitLab describes no {where}.{name}"
                self._check_answer(inner, members[name], f"{where}.{name}")
        elif value is not None:
            assert isinstance(value, _TYPES.get(schema.get("type"), object)), (where, value)

    def _resolved(self, node):
        while "$ref" in node:
            node = self._document["components"]["schemas"][node["$ref"].rpartition("/")[2]]
        return node
