"""CustomResourceDefinitions, generated from the table of kinds."""

from typing import Any

from gateway.control.controller.optional_kinds import OWN_CATEGORY
from gateway.control.resolver.kinds.kind import Kind
from gateway.control.resolver.kinds.status_fields import Schema, object_schema, text_schema

_KEPT = (
    "type",
    "description",
    "enum",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "required",
)
_TEXT = {"type": "string"}
_CONDITION = object_schema(
    "One aspect of the state. Ready sums up the others.",
    type=_TEXT,
    status={"type": "string", "enum": ["True", "False", "Unknown"]},
    severity=_TEXT,
    reason=text_schema("The cause, in one word."),
    message=text_schema("What to fix."),
    lastTransitionTime={"type": "string", "format": "date-time"},
)
_COMMON_STATUS: dict[str, Schema] = {
    "observedGeneration": {
        "type": "integer",
        "format": "int64",
        "description": "The generation that this is about.",
    },
    "conditions": {"type": "array", "description": "The state, with what to fix.", "items": _CONDITION},
}


def crd_of(kind: Kind[Any]) -> Schema:
    model = kind.model
    status = {field.name: field.schema for field in kind.status_fields}
    group, version = model.API_VERSION.split("/")
    whole = model.model_json_schema()
    spec = _structural(whole["properties"]["spec"], whole["$defs"])
    root = object_schema(
        spec["description"],
        spec=spec,
        status=object_schema("What the controller has observed.", **_COMMON_STATUS, **status),
    )
    root["x-kubernetes-preserve-unknown-fields"] = True
    ready = ".status.conditions[?(@.type=='Ready')]"
    paths = {"Ready": f"{ready}.status", "Reason": f"{ready}.reason", **kind.columns}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{model.PLURAL}.{group}",
            "labels": dict.fromkeys(kind.labels, "true"),
            # Deleting a CRD deletes every object of its kind.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            },
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": model.KIND,
                "plural": model.PLURAL,
                "categories": ["all", "knative", *kind.categories, OWN_CATEGORY],
            },
            "versions": [
                {
                    "name": name,
                    "served": True,
                    "storage": name == version,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": [
                        *(
                            {"name": title, "type": "string", "jsonPath": path}
                            for title, path in paths.items()
                        ),
                        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    ],
                    "schema": {"openAPIV3Schema": root},
                }
                # The models read the older forms too, so no conversion is needed.
                for name in (version, *model.OLDER_VERSIONS)
            ],
        },
    }


def _structural(schema: Schema, definitions: Schema, enclosing: tuple[str, ...] = ()) -> Schema:
    """Rewrite pydantic's JSON Schema in the subset that Kubernetes takes.

    Unknown keys and nulls are kept, so that the controller can refuse them. If Kubernetes pruned a misspelt
    or blank `credentials`, the source would be open.
    """
    description = {"description": schema["description"]} if "description" in schema else {}
    anything = {**description, "x-kubernetes-preserve-unknown-fields": True}
    if "anyOf" in schema:
        options = [option for option in schema["anyOf"] if option != {"type": "null"}]
        inner = _structural(options[0], definitions, enclosing) if len(options) == 1 else anything
        return inner | description | {"nullable": True}
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name in enclosing:
            return {"type": "object", **anything}
        return _structural(definitions[name], definitions, (*enclosing, name)) | description

    result = {key: schema[key] for key in _KEPT if key in schema}
    if "properties" in schema:
        properties = schema["properties"].items()
        result["properties"] = {key: _structural(inner, definitions, enclosing) for key, inner in properties}
    elif isinstance(schema.get("additionalProperties"), dict):
        return result | {
            "additionalProperties": _structural(schema["additionalProperties"], definitions, enclosing)
        }
    if "items" in schema:
        result["items"] = _structural(schema["items"], definitions, enclosing)
    return result | anything if result.get("type", "object") == "object" else result
