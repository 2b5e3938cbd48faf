"""The parts of `make node-test` that need no cluster: its guards, its accounts and its clean-up."""

import json
import os
import signal
import subprocess
import sys

import pytest

from loadtests.node.ledger import Ledger
from loadtests.node.release import Pods
from tests.support import needs

# Records its arguments, lists some CRDs, and makes trouble when it is asked for the first pod.
KUBECTL = """#!/bin/sh
echo "$*" >> "$0.calls"
case "$*" in
*"get validating"*) sed "s/OURS/${2#--namespace=}/" "$0.objects" ;;
*"create --filename"*) %s ;;
esac
"""


def crd(name, annotations):
    return {"kind": "CustomResourceDefinition", "metadata": {"name": name, "annotations": annotations}}


def run_with_a_stand_in(folder, *arguments, trouble="exit 1"):
    """Returns the result, and the calls of kubectl."""
    owner, calls = "meta.helm.sh/release-namespace", folder / "kubectl.calls"
    crds = [crd("ours", {owner: "OURS"}), crd("a-releases", {owner: "events"}), crd("knatives", {})]
    (folder / "kubectl.objects").write_text(json.dumps({"items": crds}))
    (folder / "kubectl").write_text(KUBECTL % trouble)
    (folder / "kubectl").chmod(0o700)
    calls.touch()
    result = subprocess.run(
        [sys.executable, "-m", "loadtests.node", "--scenario=lifecycle", *arguments],
        cwd=needs.ROOT,
        env=os.environ | {"PATH": f"{folder}:{os.defpath}"},
        # A test run in the background may have been told to ignore it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
        timeout=60,
    )
    return result, [line.split() for line in calls.read_text().splitlines()]


@pytest.mark.parametrize(
    ("context", "image"), [("", "gateway:1"), (" ", "gateway:1"), ("kind", ""), ("kind", "host:5000/gateway")]
)
def test_nothing_runs_without_a_context_and_a_tagged_image(tmp_path, context, image):
    result, calls = run_with_a_stand_in(tmp_path, "--context", context, "--image", image)
    assert (result.returncode, calls) == (2, [])


@pytest.mark.second_tier
@pytest.mark.parametrize("trouble", ["exit 1", "kill -INT $PPID", "kill -TERM $PPID"])
def test_a_failed_or_interrupted_run_removes_only_what_it_made(tmp_path, trouble):
    result, calls = run_with_a_stand_in(tmp_path, "--context=named", "--image=gateway:1", trouble=trouble)
    namespace = calls[0][-1]
    assert result.returncode == 1
    assert {tuple(call[:2]) for call in calls} == {("--context=named", f"--namespace={namespace}")}
    assert [call[4:] for call in calls if call[2] == "delete"] == [
        [f"namespace/{namespace}", "CustomResourceDefinition/ours"]
    ]


def test_only_an_accepted_event_that_never_arrived_is_lost():
    ledger, answers = Ledger(), {"twice": "202", "lost": "202", "refused": "503", "late": "TimeoutError"}
    for seconds, (event, answer) in enumerate(answers.items()):
        ledger.note({"kind": "answered", "event": event, "answer": answer, "seconds": seconds})
    for event in ("twice", "twice", "late"):
        ledger.note({"kind": "delivered", "event": event, "identity": None})
    assert ledger.undelivered(answers) == ["lost"]
    assert " ".join(ledger.row("step", answers).split()) == "step 2 1 1 3.0 s 2 (503: 1, TimeoutError: 1)"


def test_a_crash_is_remembered_after_its_pod_is_gone():
    pods = Pods()
    for change, name, restarts in (
        ("ADDED", "sound", 0),
        ("MODIFIED", "crashed", 1),
        ("DELETED", "crashed", 0),
    ):
        pod = {"metadata": {"name": name}, "status": {"containerStatuses": [{"restartCount": restarts}]}}
        pods.note({"type": change, "object": pod})
    assert (pods.present, pods.crashed) == ({"sound"}, {"crashed"})
