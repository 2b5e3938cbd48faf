import json

import pytest

from gateway.errors import Reason, Refusal
from gateway.http.server.problems import problem_response


@pytest.mark.parametrize(
    ("reason", "title"),
    [(Reason.BODY_TOO_LARGE, "Content Too Large"), (Reason.SCHEMA_MISMATCH, "Unprocessable Content")],
)
def test_a_title_is_that_of_rfc_9110_on_every_python(reason, title):
    assert json.loads(problem_response(Refusal(reason, "No."), "id").body)["title"] == title
