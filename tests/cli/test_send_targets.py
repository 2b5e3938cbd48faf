import pytest

from gateway.cli.send_targets import parse_target
from gateway.errors import ConfigError
from tests.rigs.manifests import source
from tests.support.process import run


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("broker:b", ("eventing.knative.dev/v1", "Broker", "b", None)),
        ("webhooksource:github", ("sources.triggermesh.io/v1alpha1", "WebhookSource", "github", None)),
        ("svc:web:team", ("v1", "Service", "web", "team")),
        ("web", ("serving.knative.dev/v1", "Service", "web", None)),
        (
            "Broker:eventing.knative.dev/v1:my-broker",
            ("eventing.knative.dev/v1", "Broker", "my-broker", None),
        ),
        ("example.test/v1alpha1/inboxes:mail:team", ("example.test/v1alpha1", "inboxes", "mail", "team")),
    ],
)
def test_the_forms_of_kn(text, parts):
    assert parse_target(text) == parts


@pytest.mark.parametrize("text", ["localhost:8080", "127.0.0.1:8080/events"])
def test_a_url_without_its_scheme_is_no_reference(text):
    with pytest.raises(ConfigError, match="http://"):
        parse_target(text)


def test_send_finds_a_source_in_files(serve, sink):
    gateway = serve(source("shop", sink.url, path="/in"))
    flags = ("-f", gateway.file, "-f", "n=1", "--address-template", gateway.url)
    assert run("send", "--to", "source:shop", *flags).returncode == 0
    assert sink.only.body == b'{"n": 1}'
    missing = run("send", "--to", "broker:absent", *flags)
    assert (missing.returncode, "--resolve Broker/absent=URL" in missing.stderr) == (2, True)
