"""The architecture's promise: a kind, a credential method or a store is one module and one table row.

The examples beside this file are added to a copy of the source in just that way, and then run.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.manifests import broker, reference_to, resource, trigger, write
from tests.support.helm import helm, rendered
from tests.support.needs import ROOT
from tests.support.producers import from_secret, guarded
from tests.support.waiting import eventually
from tests.support.wire import BINARY

# The example's module, its row, and the file of its table.
ADDITIONS = [
    ("heartbeat", "HeartbeatKind", "gateway/control/resolver/kinds/table.py"),
    ("form_source", "FormSourceKind", "gateway/control/resolver/kinds/table.py"),
    ("api_key", "ApiKeyMethod", "gateway/edge/auth/methods/table.py"),
    ("folder_store", "FolderClass", "gateway/stores/classes.py"),
]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """How to run a program in the extended copy."""
    copy = tmp_path_factory.mktemp("extended")
    for folder in ("gateway", "scripts", "chart"):
        shutil.copytree(ROOT / folder, copy / folder)
    for module, row, table in ADDITIONS:
        shutil.copy(Path(__file__).with_name(f"{module}.py"), (copy / table).parent)
        package = ".".join(Path(table).parent.parts)
        text = (copy / table).read_text().replace(", ...] = (\n", f", ...] = (\n    {row}(),\n", 1)
        (copy / table).write_text(f"from {package}.{module} import {row}\n{text}")
    return {"cwd": copy, "env": os.environ | {"PYTHONPATH": str(copy)}}


@pytest.fixture
def manifests(sink, tmp_path):
    stored = broker("b", "Folder", {"path": str(tmp_path)})
    to_broker = {"ref": reference_to(stored[0])}
    return [
        *stored,
        trigger("t", "b", sink.url),
        *guarded(to_broker, {"apiKeys": [{"name": "erp", "key": from_secret("k")}]}, {"k": "s3cret"}),
        resource("example.test/v1", "Heartbeat", "h", spec={"sink": to_broker}),
    ]


def test_the_examples_run(extended, manifests, serve, sink, tmp_path):
    gateway = serve(manifests, **extended)
    assert [gateway.post("/", BINARY | {"x-api-key": key}).status for key in ("s3cret", "wrong")] == [
        202,
        401,
    ]
    eventually(
        lambda: {each.headers["ce-type"] for each in sink.received} == {"lab.ping", "test.example.heartbeat"}
    )
    assert (tmp_path / "events.db").exists()


def test_a_new_kind_of_http_source_gets_credentials_with_no_code_of_its_own(extended, serve, sink):
    source, secret = guarded(
        {"uri": sink.url}, {"apiKeys": [{"name": "erp", "key": from_secret("k")}]}, {"k": "s3"}
    )
    form = resource("example.test/v1", "FormSource", "f", spec=source["spec"] | {"form": "contact"})
    gateway = serve([form, secret], **extended)
    assert gateway.post("/", BINARY).status == 401
    assert gateway.post("/", BINARY | {"x-api-key": "s3"}).status == 202
    assert [each.headers["ce-form"] for each in sink.received] == ["contact"]


def test_the_examples_travel_in_the_plan_secret(extended, manifests, tmp_path):
    program = (
        "import sys, pathlib;"
        "from gateway.cli.plan_options import plan_settings;"
        "from gateway.control.feeds.files import FileFeed;"
        "from gateway.control.feeds.plan_secret import decode_plan;"
        "from gateway.plan.codec import encode;"
        "flags = dict.fromkeys(['address_template', 'internal_address_template', 'cluster_domain']);"
        "plan = FileFeed([pathlib.Path(sys.argv[1])], plan_settings(flags)).load()[0].plan;"
        "print(decode_plan(encode(plan)) == plan, len(plan.schedules))"
    )
    file = write(tmp_path / "a.yaml", manifests)
    assert subprocess.check_output([sys.executable, "-c", program, file], **extended).split() == [
        b"True",
        b"1",
    ]


@pytest.fixture(scope="module")
def chart(extended):
    subprocess.run([sys.executable, "-m", "scripts.write_crds"], check=True, **extended)
    return extended["cwd"] / "chart"


def test_the_charts_generated_files_take_them_up(chart):
    texts = {file.name: file.read_text() for file in chart.glob("definitions/*")}
    assert {name for name, text in texts.items() if "heartbeats" in text} == {
        "admission.yaml",
        "heartbeats.yaml",
        "kinds.yaml",
    }
    assert {name for name, text in texts.items() if "apiKeys" in text} >= {
        "admission.yaml",
        "cloudeventssources.yaml",
        "formsources.yaml",
    }


@pytest.mark.second_tier
def test_the_chart_serves_a_new_kind_only_when_asked_to(chart):
    crd = ("CustomResourceDefinition", "formsources.example.test")
    assert crd not in rendered({}, chart=chart)
    objects = rendered({"kinds": {"FormSource": True}}, chart=chart)
    assert crd in objects
    assert "--serve-kind=FormSource" in str(objects["Deployment", "gateway-controller"])


@pytest.mark.second_tier
def test_a_new_kind_that_runs_on_broker_pods_cannot_be_served_without_them(chart):
    values = {"kinds": {"Heartbeat": True}}
    result = helm("template", "gateway", values=values, chart=chart)
    assert "kinds.Heartbeat needs broker.standalone" in result.stderr
