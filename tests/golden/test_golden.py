"""Each example's Plan and statuses, compared with a recording.

To accept a change, run `RECORD_GOLDEN=1 make test ARGS=tests/golden` and read the diff.
"""

import gzip
import json
import os
from pathlib import Path

import pytest
import yaml

from gateway.control.controller.conditions import render
from gateway.control.resolver.settings import ClusterPolicy
from gateway.plan import codec
from tests.support.needs import ROOT
from tests.support.plans import resolved

HERE = Path(__file__).parent
EXAMPLES = [*sorted((ROOT / "examples").glob("*.yaml")), HERE / "every-kind.yaml"]
MODES = {"files": None, "cluster": ClusterPolicy(standalone=True)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_resolves_as_recorded(example, mode):
    manifests = yaml.safe_load_all(example.read_text())
    resolution = resolved(manifests, "https://events.example.com/{namespace}", cluster=MODES[mode])
    found = {
        "plan secret": json.loads(gzip.decompress(codec.encode(resolution.plan))),
        "statuses": {str(status.key): render(status, 1, {}, "now") for status in resolution.statuses},
    }
    recording = HERE / "recorded" / f"{example.stem}.{mode}.yaml"
    if os.environ.get("RECORD_GOLDEN"):
        recording.write_text(yaml.safe_dump(found, default_flow_style=None, width=110))
    assert found == yaml.safe_load(recording.read_text())
