"""The manifests in the manual, loaded as `gateway serve` loads a file."""

import re
import textwrap

import pytest

from gateway.control.feeds.manifest_file import validate_file
from tests.support.needs import ROOT

DOCS = ROOT / "docs"
YAML_BLOCK = re.compile(r"^ *```ya?ml\n(?P<text>.*?)^ *```", re.MULTILINE | re.DOTALL)
YAML_HERE_DOCUMENT = re.compile(r"<<-? ?'?(\w+)'?[^\n]*\n(?P<text>.*?)^ *\1$", re.MULTILINE | re.DOTALL)
KEY_OF_A_WHOLE_MANIFEST = re.compile(r"^(apiVersion|kind):", re.MULTILINE)
MARK_OF_A_DELIBERATE_MISTAKE = "# flagged"


def manifests_in(page):
    """Yield each whole manifest, named by the line of its block. A fragment such as `spec:` is left out."""
    markdown = page.read_text()
    for block in (*YAML_BLOCK.finditer(markdown), *YAML_HERE_DOCUMENT.finditer(markdown)):
        line = markdown.count("\n", 0, block.start()) + 1
        for document in re.split(r"^---\n", textwrap.dedent(block["text"]), flags=re.MULTILINE):
            if KEY_OF_A_WHOLE_MANIFEST.search(document):
                yield pytest.param(document, id=f"{page.relative_to(DOCS)}:{line}")


MANIFESTS = [manifest for page in sorted(DOCS.rglob("*.md")) for manifest in manifests_in(page)]


def test_the_manuals_manifests_are_found():
    assert len(MANIFESTS) > 20


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_a_manifest_in_the_manual_has_only_the_mistakes_that_it_points_out(manifest, tmp_path):
    file = tmp_path / "example.yaml"
    file.write_text(manifest)
    problems = validate_file(file, file.read_bytes(), may_be_gone=False).problems
    assert len(problems) == manifest.count(MARK_OF_A_DELIBERATE_MISTAKE), problems
