"""Runs the commands of docs/guides/route-on-content.md. A `text` block has some lines of the output."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

PAGE = (needs.ROOT / "docs" / "guides" / "route-on-content.md").read_text()
BLOCKS = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", PAGE, re.MULTILINE | re.DOTALL)


def test_the_guide_quotes_the_example():
    example = [line.strip() for line in (needs.ROOT / "examples" / "routing.yaml").read_text().splitlines()]
    quoted = "".join(re.findall(r"^```yaml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)).splitlines()
    assert (len(BLOCKS), [line for line in quoted if line.strip() not in example]) == (5, [])


@pytest.mark.parametrize(("commands", "shown"), BLOCKS, ids=range(len(BLOCKS)))
def test_the_guides_commands_print_what_it_shows(commands, shown, tmp_path):
    (tmp_path / "examples").symlink_to(needs.ROOT / "examples")
    folders = Path(sys.executable).parent, Path(needs.program("jq")).parent
    variables = {"PATH": f"{folders[0]}:{folders[1]}:{os.environ['PATH']}", "PYTHONPATH": str(needs.ROOT)}
    shell = [needs.program("bash"), "-euc", commands]
    done = subprocess.run(shell, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    printed = iter(done.stdout.splitlines())
    assert [line for line in shown.splitlines() if line not in printed] == [], done.stdout
