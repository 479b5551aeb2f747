"""Reads from the source which codes it can emit, by looking at every place that takes one."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("accounts", "factoryops", "queues", "registry", "workitems")

# Their `code` is a program's text or OAuth's.
OTHER_MEANINGS = (
    "accounts/web/openid.py",
    "queues/engine/kinds/code/typeorm.py",
    "queues/engine/kinds/javascript.py",
    "queues/engine/merge/formats/code_shapes.py",
)


def scan():
    """The codes that are spelled out, and the expressions that compute one, by file."""
    paths = (path for name in PACKAGES for path in ROOT.glob(f"{name}/**/*.py"))
    names = {str(path.relative_to(ROOT)): path for path in paths if "migrations" not in path.parts}
    modules = {n: ast.parse(p.read_text()) for n, p in names.items() if n not in OTHER_MEANINGS}
    nodes = {name: list(ast.walk(module)) for name, module in modules.items()}
    places = {name: at for each in nodes.values() for n in each for name, at in _takes_a_code(n)}
    constants = _assigned(node for module in modules.values() for node in module.body)
    codes, computed = set(), set()
    for name, each in nodes.items():
        variables = constants | _assigned(each)
        for given in (given for node in each for given in _given_as_code(node, places)):
            for value in _values(given, variables):
                if isinstance(value, ast.Constant):
                    codes.add(value.value)
                elif not ast.unparse(value).endswith((".code", "['code']")):
                    computed.add((name, ast.unparse(value)))
    return codes - {""}, computed


def _takes_a_code(node):
    """The name by which a function or class is called, and where among its arguments `code` is."""
    if isinstance(node, ast.ClassDef):
        own = [one for one in node.body if getattr(one, "name", "") == "__init__"]
        fields = [ast.unparse(one.target) for one in node.body if isinstance(one, ast.AnnAssign)]
        names = _parameters(own[0]) if own else fields
    else:
        is_function = isinstance(node, ast.FunctionDef) and node.name != "__init__"
        names = _parameters(node) if is_function else []
    if "code" in names:
        yield node.name, names.index("code")


def _parameters(function):
    return [one.arg for one in function.args.args if one.arg not in ("self", "cls")]


def _given_as_code(node, places):
    match node:
        case ast.Call(func=called, args=arguments, keywords=keywords):
            at = places.get(getattr(called, "id", None) or getattr(called, "attr", None))
            # `of` is the name of many a method.
            if at is not None and (getattr(called, "attr", "") != "of" or _is_problem(called)):
                yield from arguments[at : at + 1]
            yield from (one.value for one in keywords if one.arg == "code")
        case ast.Dict(keys=keys, values=values):
            table = dict(zip((getattr(key, "value", "") for key in keys), values, strict=True))
            # Beside `sql`, it names a kind of namespace.
            if "code" in table and "sql" not in table:
                yield table["code"]
        case ast.ClassDef(body=body):
            defaults = _assigned(body)["code"]
            yield from (one for one in defaults if isinstance(one, ast.Constant))
        case ast.FunctionDef(name="code_or", body=[*_, ast.Return(value=value)]):
            yield value
        case ast.arguments():
            pairs = zip(node.args[::-1], node.defaults[::-1], strict=False)
            pairs = (*pairs, *zip(node.kwonlyargs, node.kw_defaults, strict=True))
            yield from (default for one, default in pairs if one.arg == "code" and default)


def _is_problem(called):
    return ast.unparse(called.value) == "Problem"


def _assigned(nodes):
    found = defaultdict(list)
    for node in nodes:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, value in zip(targets, values, strict=False):
                    found[ast.unparse(target)].append(value)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found[name] += filter(None, [value])
    return found


def _values(node, variables):
    match node:
        case ast.IfExp():
            yield from _values(node.body, variables)
            yield from _values(node.orelse, variables)
        case ast.Call(func=ast.Attribute(attr="code_or"), args=[usual]):
            yield from _values(usual, variables)
        case ast.Name(name) if variables[name]:
            yield from (one for value in variables[name] for one in _values(value, variables))
        # A parameter, whose value is read where the function is called.
        case ast.Name("code" | "usual"):
            pass
        case _:
            yield node
