"""The earlier versions from which an upgrade must work."""

import subprocess

import pytest

from tests.support import needs

OLDEST, RELEASED = "e7a8156", "45591ad"


def export_earlier_version(folder, commit=OLDEST):
    """Writes that version's chart and package into a new folder, and returns it. Skips if git lacks them."""
    git = [needs.program("git"), "-C", needs.ROOT]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"needs the commit {commit}, which this copy lacks; try `git fetch --unshallow`")
    archive = subprocess.check_output([*git, "archive", commit, "chart", "gateway"])
    folder.mkdir()
    subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive, check=True)
    return folder
