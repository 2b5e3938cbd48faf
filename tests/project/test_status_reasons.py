"""docs/status.md against the conditions and reasons in the source.

Every string in CamelCase counts as one, so that a reason is found however the code passes it on.
"""

import ast
import re

from tests.support.needs import ROOT

PACKAGES = ("control/resolver", "control/controller", "edge/auth")
CAMEL_CASE = re.compile(r"(?=.*[a-z])[A-Z][a-z]*[A-Z][A-Za-z]*")
NAMES_OF_ONE_WORD = {"Ready", "Deployed"}
NOT_IN_A_STATUS = {"CACerts", "ConfigMap", "EdDSA", "TriggerMeshCore"}


def strings_in(file):
    """Return the file's strings, apart from the class names that are quoted as return types."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    return_types = {getattr(node, "returns", None) for node in nodes}
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in return_types]
    return {value for value in constants if isinstance(value, str)}


def names_in_the_source():
    files = [file for package in PACKAGES for file in (ROOT / "gateway" / package).rglob("*.py")]
    strings = set().union(*map(strings_in, files))
    return {
        text for text in strings if CAMEL_CASE.fullmatch(text) or text in NAMES_OF_ONE_WORD
    } - NOT_IN_A_STATUS


def names_with_a_row():
    first_cells = re.findall(r"^\| (`[^|]+)\|", (ROOT / "docs" / "status.md").read_text(), re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


def test_the_page_has_a_row_for_exactly_the_conditions_and_reasons_in_the_source():
    assert names_with_a_row() == names_in_the_source()
