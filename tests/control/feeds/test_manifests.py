"""Manifests as people save them."""

import json

import pytest
import yaml

from gateway.control.feeds.files import FileFeed
from gateway.control.resolver.addresses import AddressTemplate
from gateway.control.resolver.settings import Settings
from gateway.errors import ConfigError

SOURCE = """\
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata:
  name: shop
spec:
  credentials:
    basicAuths:
    - username: jörg
      password:
        valueFromSecret: {name: shop, key: password}
  sink:
    uri: http://sink.test
"""
SECRET = """\
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData:
  password: 2031-02-03
"""
CLEAN = f"{SOURCE}---\n{SECRET}"
OBJECTS = [yaml.safe_load(SOURCE), yaml.safe_load(SECRET.replace("2031-02-03", "'2031-02-03'"))]
UNTYPED = {key: OBJECTS[1][key] for key in ("metadata", "stringData")}
FROM_KUBECTL = SOURCE.replace(
    "  name: shop\n",
    """\
  name: shop
  namespace: default
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"kind":"CloudEventsSource"}
  creationTimestamp: "2031-02-03T04:05:06Z"
  generation: 3
  managedFields: [{manager: kubectl, time: 2031-02-03T04:05:06Z}]
  resourceVersion: "17"
status:
  address: {url: "http://old.test"}
  conditions: [{type: Ready, status: "True"}]
""",
)


def load(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    addresses = AddressTemplate("http://edge.test")
    resolution, manifests = FileFeed([folder], Settings(b"key", addresses, addresses)).load()
    return resolution, manifests.notes


@pytest.mark.parametrize(
    "files",
    [
        {"a.yaml": CLEAN.replace("\n", "\r\n")},
        {"a.yaml": "\ufeff" + CLEAN},
        {"a.yaml": CLEAN.encode("utf-16")},
        {"a.yaml": CLEAN.replace("\n    uri: http://sink.test", " {uri: http://sink.test}")},
        {"a.yaml": f"---\n# nothing\n---\n{CLEAN}...\n---\n", "empty.yaml": ""},
        {"a.yml": SOURCE, "deeper/b.YAML": SECRET, "README.md": "{", ".a.yaml.swp": "{", "a.yaml~": "{"},
        {"a.yaml": CLEAN, "copy.yaml": SECRET},
        {"a.yaml": f"{FROM_KUBECTL}---\n{SECRET}"},
        {"a.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t")},
        {"a.json": "\ufeff" + json.dumps(OBJECTS[0]), "b.json": json.dumps({**OBJECTS[1], "type": "😀"})},
        {"a.yaml": json.dumps([OBJECTS[0], {**OBJECTS[1], "type": "😀"}])},
        {
            "a.yaml": SOURCE,
            "b.json": json.dumps({"apiVersion": "v1", "kind": "SecretList", "items": [UNTYPED]}),
        },
    ],
    ids=[
        "CRLF",
        "BOM",
        "UTF-16",
        "flow",
        "empty",
        "folders",
        "twice",
        "kubectl",
        "List",
        "JSON",
        "array",
        "SecretList",
    ],
)
def test_every_form_gives_the_same_plan(tmp_path, files):
    clean, _ = load(tmp_path / "clean", {"a.yaml": CLEAN})
    assert clean.plan.sources[0].can_serve
    resolution, notes = load(tmp_path / "other", files)
    assert (resolution.plan, notes) == (clean.plan, [])


def test_other_kinds_are_skipped_with_a_note(tmp_path):
    keda = "apiVersion: eventing.keda.sh/v1alpha1\nkind: CloudEventSource\nmetadata: {name: k}\n"
    keda += "status: {addresses: [10.0.0.1]}\n"
    resolution, notes = load(tmp_path, {"a.yaml": f"{CLEAN}---\n{keda}", "values.yaml": "replicas: 2"})
    assert len(resolution.plan.sources) == 1
    assert "a.yaml:20: skipped, as 'eventing.keda.sh/v1alpha1 CloudEventSource' is not" in notes[0]
    assert "values.yaml:1: skipped" in notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{SECRET}---\n" + SOURCE.replace("credentials", "credentails"),
            "a.yaml:12: spec.credentails is not a known",
        ),
        (
            SOURCE.replace("key: password", "kee: password"),
            "a.yaml:10: spec.credentials.basicAuths[0].password",
        ),
        (SOURCE.replace("  credentials:", "---\n  credentials:"), "a.yaml:7: a manifest needs both"),
        (
            SOURCE + "---\n  rateLimiter: {requestsPerSecond: 1}",
            "a.yaml:14: is not a manifest; remove the ---",
        ),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata: 5", "a.yaml:3: metadata must be a mapping"),
        (SOURCE + SECRET, "a.yaml:13: not valid YAML: this key appears twice"),
        (SECRET + "  password: hunter2", "a.yaml:6: not valid YAML: this key appears twice"),
        (
            SECRET + "  other: !hunter2",
            "a.yaml:6: not valid YAML: a value that starts with ! or * needs quotes",
        ),
        (
            SECRET + "  other: *hunter2",
            "a.yaml:6: not valid YAML: a value that starts with ! or * needs quotes",
        ),
        (SECRET + '  other: "hunter2', "not valid YAML: found unexpected end of stream"),
        (SECRET + "\tother: hunter2", "a.yaml:6: not valid YAML: indent with spaces"),
        (SECRET + "  other: !!int hunter2", "a.yaml: not valid YAML"),
        (SECRET + "  other: !!int", "a.yaml: not valid YAML"),
        (SOURCE.encode("latin-1"), "a.yaml:8: not text in UTF-8"),
        (f"{SECRET}---\n" + SECRET.replace("2031", "hunter2"), "a.yaml:7: Secret default/shop is also at"),
    ],
    ids=lambda _: "",
)
def test_a_problem_is_told_by_file_and_line_and_shows_no_secret(tmp_path, text, message):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, {"a.yaml": text})
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    assert len(load(tmp_path, {"a.yaml": CLEAN})[0].plan.sources) == 1
