"""An expression is checked in bounded time, with an error that says where and why."""

import subprocess
import sys

import pytest

from gateway.transform.syntax import check_expression


@pytest.mark.parametrize(
    "text",
    [
        "a /* a comment at the end */",
        "\ufeff$uppercase(a)\r\n",
        "$match(a, /[[a]]|[а-я]/i)",  # noqa: RUF001
        "($f := function($g)<f:n> {$g(1)}; $f($abs))",
        # Knative runs an expression whose call of an unknown function is seldom reached.
        "name ? name : $missing(email)",
        "a ?? b ?? c ?: d",
        " & ".join("a" * 150),
        "{'a':" * 99 + "1" + "}" * 99,
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_it_takes_what_people_write(text, recwarn):
    check_expression(text)
    assert not recwarn


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not parse at line 1, column 1: S0207: Unexpected end"),
        ("{\n  'a': b c}", "does not parse at line 2, column 10: S0202: Expected }, got c"),
        ("a /* open", "it ends too soon"),
        ("a ! b", "line 1, column 3: this is not valid here"),
        ("$match(a, /(?<n>a)/)", "the regular expression is not valid in Python"),
        ("$match(a, /a{99999999999}/)", "does not parse"),
        ("'\ud800'", "half of a surrogate pair"),
        ("'" + "a" * 40_000 + "'", "is longer than 32,768 characters"),
        ("(" * 101 + "a" + ")" * 101, "nests deeper than 100 levels"),
        ("+".join("a" * 202), "chains more than 200 operators"),
        ("/**/" * 8000 + "a", "nests deeper"),
        ("[" + "a," * 2000 + "a]", "more than 4,000 parts"),
        ("(" * 40 + "a" + " ?? b)" * 40, "more than 4,000 parts"),
        ("/" + "a" * 4000 + "/", "more than 4,000 parts"),
        ("/" + r"[ -\uffff]" * 8 + "/i", "more than 4,000 parts"),
        ("function($a)<" + "s" * 4000 + ">{1}", "more than 4,000 parts"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_it_refuses_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        check_expression(text)


def test_the_library_loads_on_first_use_and_leaves_the_recursion_limit_alone():
    program = """
import sys, gateway.transform.workers, gateway.transform.syntax as syntax
limit = sys.getrecursionlimit()
assert "jsonata" not in sys.modules
syntax.check_expression("a")
assert sys.getrecursionlimit() == limit
"""
    subprocess.run([sys.executable, "-c", program], check=True)
