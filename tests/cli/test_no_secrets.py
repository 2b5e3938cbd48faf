"""`gateway check --no-secrets`."""

import pytest
import yaml

from gateway.control.resolver.driver import resolve
from tests.rigs.manifests import broker, resource, source, trigger, write
from tests.support.needs import ROOT
from tests.support.plans import catalog_of, settings_with
from tests.support.process import run
from tests.support.targets import BASIC, BEARER, SIGNATURE, oauth2, target, to

URL = "http://127.0.0.1:1"


def problems_of(catalog):
    return {
        str(status.key): [problem.reason for problem in status.problems]
        for status in resolve(catalog, settings_with()).statuses
        if status.problems
    }


def test_every_kind_is_as_ready_without_its_secrets_as_with_them():
    manifests = list(yaml.safe_load_all((ROOT / "tests/golden/every-kind.yaml").read_text()))
    without = catalog_of(each for each in manifests if each["kind"] != "Secret")
    wanted = {
        name: left
        for name, reasons in problems_of(catalog_of(manifests)).items()
        if (left := [reason for reason in reasons if reason != "SecretKeyNotFound"])
    }
    assert problems_of(without.assuming_secrets()) == wanted != problems_of(without)


@pytest.mark.parametrize("credentials", [BASIC, BEARER, SIGNATURE, oauth2("https://id.test")])
def test_a_target_runs_here_whatever_form_its_secret_needs(credentials):
    partner = target("partner", "https://api.test", credentials) | {"status": {"address": {"url": URL}}}
    catalog = catalog_of([partner, *source("s", to(partner))]).assuming_secrets()
    (planned,) = resolve(catalog, settings_with()).plan.sources
    assert (problems_of(catalog), planned.sink.url) == ({}, "https://api.test")


def test_a_redis_broker_needs_no_certificates():
    connection = {"url": "redis:6379"} | {
        name: {"secretKeyRef": {"name": "tls", "key": name}} for name in ("tlsCertificate", "tlsKey")
    }
    spec = {"redis": {"connection": connection}}
    catalog = catalog_of([resource("eventing.triggermesh.io/v1alpha1", "RedisBroker", "b", spec=spec)])
    assert problems_of(catalog) == {"RedisBroker default/b": ["SecretNotFound"]}
    assert problems_of(catalog.assuming_secrets()) == {}


def test_an_assumed_credential_admits_nobody():
    catalog = catalog_of(source("s", URL, {"u": "p"})[:1]).assuming_secrets()
    assert not resolve(catalog, settings_with()).plan.can_serve


def test_a_secret_in_the_files_is_still_checked_and_a_config_map_is_still_needed():
    guarded, secret = source("s", URL, {"u": "p"})
    on_kafka, _config_map = broker("b", "Kafka", {"bootstrap.servers": "kafka.test"})
    catalog = catalog_of([guarded, secret | {"stringData": {}}, on_kafka]).assuming_secrets()
    assert problems_of(catalog) == {
        "CloudEventsSource default/s": ["SecretKeyNotFound"],
        "Broker default/b": ["ConfigNotFound"],
    }


def test_check_names_what_it_assumes_and_serve_has_no_such_flag(tmp_path):
    file = write(tmp_path / "a.yaml", [source("s", URL, {"u": "p"})[0], *broker("b"), trigger("t", "b", URL)])
    result = run("check", "-f", file, "--no-secrets")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "Secret default/s: taken as present")
    assert run("check", "-f", file).returncode == 2
    assert "No such option" in run("serve", "-f", file, "--no-secrets").stderr
