"""What a worker makes of an expression and a document. Each patch of the library has a case here."""

import asyncio

import pytest
import uvloop

from gateway.transform.errors import EvaluationFailed
from gateway.transform.workers import WorkerPool


@pytest.fixture(scope="module")
def evaluate():
    workers = WorkerPool()
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        yield lambda expression, document="{}": runner.run(
            workers.evaluate("shop", expression, document.encode(errors="surrogatepass"))
        ).decode()
        runner.run(workers.close())


@pytest.mark.parametrize(
    "number",
    [
        "1.10",
        "1.0",
        "1e2",
        "0.00001",
        "-0",
        "-0.0",
        "9007199254740993",
        "1e999",
        "7" * 5000,
        "0." + "3" * 5000,
    ],
    ids=lambda number: number[:20],
)
def test_a_copied_number_keeps_its_digits(evaluate, number):
    document = f'{{"n":{number},"email":"a@b.test"}}'
    for expression in (
        '{"n": n}',
        '$ ~> |$|{}, "email"|',
        '$merge([{"n": n}])',
        '$sift(function($v, $k) {$k = "n"})',
    ):
        assert evaluate(expression, document) == f'{{"n":{number}}}'


@pytest.mark.parametrize(
    ("expression", "document", "result"),
    [
        ('[$lookup($, "a"), $lookup($, "b")]', '{"a":1.10,"b":9007199254740993}', "[1.10,9007199254740993]"),
        ("[a * 2, a = 1.1, $string(a), [1..b]]", '{"a":1.10,"b":2.0}', '[2.2,true,"1.1",[1,2]]'),
        ("missing", "{}", ""),
        ("$", "null", "null"),
        ('{"a": a, "b": b}', '{"a":null}', '{"a":null}'),
        ("$map(a, function($v) {$v})", '{"a":[1,null]}', "[1,null]"),
        ("$ ~> |$|{'n': $count(a.$)}|", '{"a":[null,null]}', '{"a":[null,null],"n":2}'),
        ("$ ~> |$|{'b': 1}|", '[{"a":1},{"a":2}]', '[{"a":1,"b":1},{"a":2,"b":1}]'),
        ("[$ ~> |a|{'b': 2}|, $]", '{"a":{"b":1}}', '[{"a":{"b":2}},{"a":{"b":1}}]'),
        ("($a := a; $a{'k': 1}; $)", '{"a":[]}', '{"a":[]}'),
        ("$[1]", "[1,2]", "2"),
        ("a.$$.b", '{"a":1,"b":2}', "2"),
        ("$uppercase(é) & $length(é)", '\ufeff{"é": "ü\\ud83d\\ude00"}\n', '"Ü😀2"'),
        ('"\\ud83d\\ude00"', "{}", '"😀"'),
        ("b", '{"a":"\\ud83d","b":1.10}', "1.10"),
        ("[$base64encode(a), $base64decode('w6k='), $base64decode('/w==')]", '{"a":"é"}', '["w6k=","é"]'),
        ("[$base64decode('aGk'), $base64decode('Pz8_Pj4-')]", "{}", '["hi","???>>>"]'),
        (r"$replace('a_b', /([_*])/, '\\$1') & $replace('/', /./, '\\n')", "{}", r'"a\\_b\\n"'),
        ("$replace('68F', /([0-9]+)F/, function($m) {$m.groups[0] & $m.index})", "{}", '"680"'),
        ("$replace('a-b-c', /[a-z]/, '[$0]', 2) & $replace('a', /a/, 'b', 0)", "{}", '"[a]-[b]-ca"'),
        ("$replace('ab', /(a)/, '$12 $2 $$1 $x') & $replace('.a', '.', '$0')", "{}", '"a2  $1 $xb$0a"'),
        ("[$split('a, b;c', /(,|;) */), $split('a,b', /(,)/, 1)]", "{}", '["a","b","c","a"]'),
        ("$sort($, function($a, $b) {$a.k > $b.k}).n", '[{"k":2,"n":1},{"k":1},{"k":2,"n":2}]', "[1,2]"),
        ("$distinct(a)", '{"a":[1,true,1.0,{"b":[0]},{"b":[0]},0,false]}', '[1,true,{"b":[0]},0,false]'),
        ("[$distinct([[1], [1]]), $count($distinct([1..50000]))]", "{}", "[[1],50000]"),
        ("[1 in [true], false in 0, 1 in [2, 1], missing in [1]]", "{}", "[false,false,true,false]"),
        ("[7.5 % 2, -7 % 3, missing % 2]", "{}", "[1.5,-1]"),
        ("$string({'é': 'ü'}) & a", '{"a":1234567890123456789}', r'"{\"é\":\"ü\"}1234567890123456789"'),
        ("$eval(a).b", '{"a":"{\\"b\\": 1}"}', "1"),
        ("[$toMillis('1971'), $fromMillis(0, '[Y]')]", "{}", '[31536000000,"1970"]'),
        ("[$random() < 1, $count($shuffle([1, 2]))]", "{}", "[true,2]"),
        ("$", "[" * 256 + "]" * 256, "[" * 256 + "]" * 256),
        ("($f := function($n) {$n = 0 ? 0 : 1 + $f($n - 1)}; $f(500))", "{}", "500"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_results(evaluate, expression, document, result):
    assert evaluate(expression, document) == result


@pytest.mark.parametrize(
    ("expression", "message", "is_quoted"),
    [
        ("{\n 'n': a + 1}", "T2001 at line 2, column 9: The left side of the + operator must", False),
        ("$abs(a)", "T0410 at line 1, column 5: Argument 1 of function abs does not match", False),
        ("a.$abs()", "T0411 at line 1, column 7: Context value is not a compatible type", True),
        ("a < 1", "T2009 at line 1, column 3: The values … and … either side of operator", True),
        ("$error(a)", "D3137 at line 1, column 7: $error() was called", True),
        ("$assert(a = 'b', 'no b')", "D3141 at line 1, column 8: no b", False),
        ("$uppercas(a)", "T1006 at line 1, column 10: $uppercas is no function", False),
        ("true and $number(a)", "ValueError at line 1, column 17: $number cannot take its value", True),
        ("$eval(a & '(')", "D3120 at line 1, column 6: Syntax error in expression passed to", False),
        ("1 / 0", "ZeroDivisionError at line 1, column 3: division by zero", False),
        ("$number('nan')", "the result holds NaN", False),
        ("1e308 * 10", "D1001 at line 1, column 7: Number out of range", False),
        ("{'f': $abs}", "the result holds a function", False),
        ("[function() {1}]", "the result holds a function", False),
        ("half", "the result holds half of a surrogate pair", False),
        (
            "$reduce([1..257], function($a, $_) {{'a': $a}}, 1)",
            "the result nests deeper than the limit",
            False,
        ),
        ("a b", "the expression does not parse at line 1, column 3", False),
    ],
)
def test_a_failure_names_its_cause_and_quotes_the_input_only_in_the_excerpt(
    evaluate, expression, message, is_quoted
):
    with pytest.raises(EvaluationFailed) as failure:
        evaluate(expression, '{"half":"\\ud83d","a":"' + "secret" * 1000 + '"}')
    assert str(failure.value).startswith(message)
    assert "secret" not in str(failure.value)
    assert ("secret" in failure.value.excerpt) == is_quoted
    assert len(failure.value.excerpt) < 250


@pytest.mark.parametrize("document", ["", "{", "[NaN]", '"\ud800"', "1 2"], ids=ascii)
def test_input_that_is_not_json_fails(evaluate, document):
    with pytest.raises(EvaluationFailed, match="the input is not JSON"):
        evaluate("$", document)


@pytest.mark.parametrize("binding", ["$kept := a", "$eval('$kept := a')", "$string := a", "$$ := a"])
def test_an_evaluation_leaves_nothing_for_the_next(evaluate, binding):
    expression = f"[$kept, $string(1), $$.a, a ? {binding}]"
    evaluate(expression, '{"a":"secret"}')
    assert evaluate(expression) == evaluate("[$kept, $string(1), $$.a]") == '["1"]'


def test_each_evaluation_has_its_own_time(evaluate):
    first = evaluate("$millis()")
    assert any(evaluate("$millis()") > first for _ in range(10_000))


def test_a_path_cannot_reach_the_attributes_of_python(evaluate):
    paths = (
        "$abs.method, $abs.*.*, $lookup($abs, 'signature'), $keys($abs), (function() {1}).environment, a.text"
    )
    assert evaluate(f"[{paths}, $.__class__]", '{"a":1.10}') == "[]"
