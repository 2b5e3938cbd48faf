"""Follows docs/tutorial.md as its reader does, in a shell for each terminal.

The page is the script. An `sh` block is typed into the terminal that the text last named, a `text` block is
what that terminal then shows, and "Ctrl-C in terminal N" interrupts the program there.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

from tests.rigs.programs import free_port
from tests.support import needs
from tests.support.waiting import eventually

PAGE = (needs.ROOT / "docs" / "tutorial.md").read_text()
STEP = re.compile(
    r"^```(?P<language>\w*)\n(?P<block>.*?)^```|(?P<interrupt>Ctrl-C\sin\s)?[Tt]erminal\s(?P<terminal>\d)",
    re.MULTILINE | re.DOTALL,
)
# The commands in this terminal end by themselves. The other terminals run servers.
CLIENT = "2"
PROMPT = "[the command has ended]"
EVENT_ID = re.compile(r"^  id: (\S+)", re.MULTILINE)


def without_times_and_padding(line):
    return " ".join(re.sub(r"(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d", "TIME", line).split())


def is_shown_as(line, shown):
    line, shown = without_times_and_padding(line), without_times_and_padding(shown)
    return line.startswith(shown.removesuffix("...")) if shown.endswith("...") else line == shown


class Terminal:
    """A shell that prints to a pseudo-terminal. It speaks of the page's ports, and uses free ones."""

    def __init__(self, folder, ports):
        self._ports = ports
        self._output = b""
        self._lines_seen = 0
        self._commands_typed = 0
        self._screen, device = os.openpty()
        variables = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(needs.ROOT),
            "GATEWAY_PORT": ports["8080"],
            "GATEWAY_INTERNAL_PORT": ports["8081"],
            "GATEWAY_ADMIN_PORT": ports["9464"],
        }
        self._shell = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            stdout=device,
            stderr=device,
            cwd=folder,
            env=variables,
            start_new_session=True,
        )
        os.close(device)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        # As in an interactive shell, Ctrl-C must end only the program.
        self.type("trap : INT")
        self.wait_for_prompt()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._screen, 4096):
                self._output += chunk

    @property
    def text(self):
        text = re.sub(r"\x1b\[[\d;]*m|\r", "", self._output.decode(errors="replace"))
        for shown, free in self._ports.items():
            text = re.sub(rf":{free}\b", f":{shown}", text)
        return text

    def type(self, commands):
        commands = re.sub(r"\b\d{4}\b", lambda number: self._ports.get(number[0], number[0]), commands)
        self._shell.stdin.write(f"{commands}\necho '{PROMPT}'\n".encode())
        self._shell.stdin.flush()
        self._commands_typed += 1

    def wait_for_prompt(self):
        eventually(lambda: self.text.count(PROMPT) == self._commands_typed)

    def interrupt(self):
        os.killpg(self._shell.pid, signal.SIGINT)
        self.wait_for_prompt()

    def wait_for_line(self, shown):
        """Wait until the line appears, below the last line that was waited for."""

        def find():
            unseen = enumerate(self.text.split("\n")[self._lines_seen : -1], self._lines_seen + 1)
            return next((number for number, line in unseen if is_shown_as(line, shown)), None)

        try:
            self._lines_seen = eventually(find)
        except AssertionError:
            raise AssertionError(f"The page shows {shown!r}, but the terminal has:\n{self.text}") from None

    def close(self):
        os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        self._reader.join()
        os.close(self._screen)


def recipe_of_make_run():
    """Return the target's own command, without the installation that it depends on."""
    makefile = (needs.ROOT / "Makefile").read_text()
    recipe = re.search(r"^run:.*\n((?:\t.*\n)+)", makefile, re.MULTILINE)[1]
    for name in ("BIN", "VENV"):
        recipe = recipe.replace(f"$({name})", re.search(rf"^{name} := (.*)", makefile, re.MULTILINE)[1])
    return recipe


def test_the_tutorials_commands_print_what_the_page_shows(tmp_path):
    needs.program("curl")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    ports = {shown: str(free_port()) for shown in ("8080", "8081", "8888", "8889", "9464")}
    ids_shown = {name: set() for name in "1234"}

    with ExitStack() as stack:
        terminals = {}
        for name in ids_shown:
            terminals[name] = Terminal(tmp_path, ports)
            stack.callback(terminals[name].close)

        for step in STEP.finditer(PAGE):
            name = step["terminal"] or name
            terminal = terminals[name]
            if step["interrupt"]:
                terminal.interrupt()
            elif step["language"] == "sh":
                terminal.type(step["block"].replace("make run\n", recipe_of_make_run()))
                if name == CLIENT:
                    terminal.wait_for_prompt()
            elif step["block"]:
                ids_shown[name].update(EVENT_ID.findall(step["block"]))
                for line in step["block"].splitlines():
                    terminal.wait_for_line(line)

    assert any(ids_shown.values())
    assert {name: set(EVENT_ID.findall(each.text)) for name, each in terminals.items()} == ids_shown
    assert [path.name for path in tmp_path.iterdir()] == [".venv"]
