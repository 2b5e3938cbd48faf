"""What the chart's ValidatingAdmissionPolicy needs to find the keys that the models do not know.

The CRDs keep unknown keys, because a pruned `credentails` would open a source. The policy refuses them
instead, with two parts that are generated here:

- A table with a row for each model. A row maps each key to the row that checks its value, or to "" if nothing
  does. The key "*" stands for any other key.
- A CEL expression that walks an object and the table together. Its size does not depend on the models, which
  matters because the API server's time to compile an expression grows much faster than its length.
"""

from textwrap import indent
from typing import Any

from pydantic.json_schema import models_json_schema

from gateway.control.resources.destination import Destination
from scripts.definitions.kinds import crd_name, served_kinds

Schema = dict[str, Any]
Table = dict[str, dict[str, str]]

# CEL has no recursion, so the walk is written out for this many mappings inside each other, the manifest
# being the first. That is enough for four filters inside each other under `allow`, and six in a Trigger.
MAX_DEPTH = 8


def admission_rules() -> dict[str, Any]:
    """The table, the row at which each CRD's objects start, and the expression."""
    models = [model for model, _ in served_kinds()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    table: Table = {}
    roots = {
        crd_name(model): _row_of(references[model, "validation"], schema["$defs"], table) for model in models
    }
    _check_reach(table, set(roots.values()))
    root = "variables.roots[request.resource.resource + '.' + request.resource.group]"
    walk = _walk("dyn(object)", row=root, path="", depth=1, flat_row=table[Destination.__name__]["ref"])
    return {"roots": roots, "keys": table, "expression": walk + "\n"}


def _row_of(schema: Schema, definitions: Schema, table: Table) -> str:
    """The name of the row that checks a value, or each item of a list. Rows are added as they are met."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        nested = [each for each in options if "$ref" in each or each.get("type") in ("object", "array")]
        # Between several forms only the model can choose, so they are compared on a copy of the table.
        rows = {_row_of(each, definitions, dict(table)) for each in nested}
        return _row_of(nested[0], definitions, table) if len(rows) == 1 else ""
    if "items" in schema:
        return _row_of(schema["items"], definitions, table)
    if name := schema.get("$ref", "").rpartition("/")[2]:
        model = definitions[name]
        if "properties" not in model:
            return _row_of(model, definitions, table)
        if name not in table:
            # The row is entered before it is filled, because a filter holds filters.
            row = table[name] = {}
            row |= {key: _row_of(value, definitions, table) for key, value in model["properties"].items()}
            if model.get("additionalProperties") is not False:
                row["*"] = ""
        return name
    values = schema.get("additionalProperties")
    if isinstance(values, dict) and (inner := _row_of(values, definitions, table)):
        table[f"MapOf{inner}"] = {"*": inner}
        return f"MapOf{inner}"
    return ""


def _check_reach(table: Table, roots: set[str]) -> None:
    """Raise ValueError if a model is nested too deep for the CEL expression to check it."""
    reached = set(roots)
    for _ in range(MAX_DEPTH - 1):
        reached |= {inner for name in reached for inner in table[name].values() if inner}
    if missed := table.keys() - reached:
        raise ValueError(
            f"Raise MAX_DEPTH, or the admission policy will not check {', '.join(sorted(missed))}."
        )


def _walk(value: str, *, row: str, path: str, depth: int, flat_row: str) -> str:
    """CEL that gives the path of each unknown key in a value, with a space after each.

    It builds text because Kubernetes 1.30 has no function that flattens lists, and it names an intermediate
    result by mapping over a list of one. A value of the wrong type is left for the CRD's schema to report.
    """
    item, keys, key = f"item{depth}", f"keys{depth}", f"key{depth}"
    # In the flat form of a destination, the keys of `ref` stand in the destination itself.
    is_flat = f"{row} == '{Destination.__name__}' && 'kind' in {item} && !('ref' in {item})"
    inner = "''"
    if depth < MAX_DEPTH:
        inner_row = f"{keys}[{key} in {keys} ? {key} : '*']"
        inner_path = f"{path}{key} + (type({item}[{key}]) == list ? '[*].' : '.') + "
        walk = _walk(f"{item}[{key}]", row=inner_row, path=inner_path, depth=depth + 1, flat_row=flat_row)
        inner = f"{inner_row} == '' ? '' :\n{indent(walk, '  ')}"
    return (
        f"(type({value}) == list ? {value} : [{value}]).map({item}, type({item}) != map ? '' :\n"
        f"[variables.keys[{is_flat} ? '{flat_row}' : {row}]].map({keys}, {item}.map({key},\n"
        f"!({key} in {keys} || '*' in {keys}) ? {path}{key} + ' ' :\n"
        f"{inner}\n"
        ").join())[0]).join()"
    )
