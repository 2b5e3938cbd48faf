"""Manifests for tests, as plain data."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Manifest = dict[str, Any]


def source(
    name: str, sink: str | Manifest, users: Mapping[str, str] | None = None, **spec: Any
) -> list[Manifest]:
    """A source, and a Secret of the same name with its users' passwords."""
    spec["sink"] = {"uri": sink} if isinstance(sink, str) else sink
    manifests = [
        {
            "apiVersion": "sources.triggermesh.io/v1alpha1",
            "kind": "CloudEventsSource",
            "metadata": {"name": name},
            "spec": spec,
        }
    ]
    if users:
        keys = {user: f"user{index}" for index, user in enumerate(users)}
        spec["credentials"] = {
            "basicAuths": [
                {"username": user, "password": {"valueFromSecret": {"name": name, "key": key}}}
                for user, key in keys.items()
            ]
        }
        passwords = {key: users[user] for user, key in keys.items()}
        manifests.append(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": passwords}
        )
    return manifests


def write(path: Path, manifests: list[Manifest]) -> Path:
    path.write_text("".join(f"---\n{json.dumps(manifest, ensure_ascii=False)}\n" for manifest in manifests))
    return path
