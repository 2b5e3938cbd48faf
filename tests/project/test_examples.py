import os
import re
import shlex
from contextlib import ExitStack

import pytest

from tests.rigs.programs import GATEWAY, free_port
from tests.support.needs import ROOT
from tests.support.process import run, running
from tests.support.waiting import eventually


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_the_commands_at_the_top_of_an_example_deliver_its_events(example, tmp_path):
    ports = {"display": free_port(), "serve": free_port()}
    text = example.read_text().replace("8888", str(ports["display"])).replace("8080", str(ports["serve"]))
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples" / example.name).write_text(text)
    variables = {
        "GATEWAY_PORT": ports["serve"],
        "GATEWAY_ADMIN_PORT": free_port(),
        "GATEWAY_INTERNAL_PORT": free_port(),
    }
    where = {"cwd": tmp_path, "env": os.environ | {name: str(port) for name, port in variables.items()}}

    sent = []
    with ExitStack() as stack:
        for command, *words in map(shlex.split, re.findall(r"^#   gateway (.*)", text, re.MULTILINE)):
            if command in ports:
                log = tmp_path / f"{command}.log"
                stack.enter_context(running([*GATEWAY, command, *words], ports[command], log, **where))
            else:
                result = run(command, *words, **where)
                assert result.returncode == 0, result.stderr
                sent += re.findall(r"Event (\S+) was accepted", result.stdout)
        assert sent
        eventually(lambda: all(f"id: {event}" in (tmp_path / "display.log").read_text() for event in sent))
