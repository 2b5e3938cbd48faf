import shutil

from gateway.control.feeds import manifest_file
from gateway.control.resources.parsing.documents import read_documents
from gateway.edge.auth.passwords import make_hash
from tests.rigs.manifests import broker, source, trigger, write
from tests.support.process import run
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually


def test_a_kubernetes_volume_is_followed_with_no_request_dropped(serve, sink, tmp_path):
    volume = tmp_path / "volume"

    def publish(version):
        """As the kubelet does: a new folder, one rename of `..data`, and the old folder removed."""
        (volume / f"..{version}").mkdir(parents=True)
        write(volume / f"..{version}" / "source.yaml", source("s", f"{sink.url}/{version}", {"u": "p"}))
        (volume / "..data_tmp").symlink_to(f"..{version}")
        (volume / "..data_tmp").rename(volume / "..data")
        shutil.rmtree(volume / f"..{version - 1}", ignore_errors=True)

    publish(0)
    (volume / "source.yaml").symlink_to("..data/source.yaml")
    gateway = serve(volume)
    with steady_traffic(gateway.port, login="u:p") as traffic:
        for version in (1, 2, 3):
            publish(version)
            eventually(lambda version=version: sink.received[-1].target == f"/{version}")
    assert not traffic.failures
    assert sorted(sink.ids) == sorted(traffic.accepted)


def test_an_invalid_source_keeps_its_last_good_version_and_shows_until_it_is_fixed(serve, sink):
    good = source("s", sink.url, {"u": "p"})
    gateway = serve(good)
    gateway.file.write_text(gateway.file.read_text().replace("credentials", "credentails"))
    eventually(lambda: gateway.metric("gateway_plan_stale") == 1)
    assert "did you mean 'credentials'" in gateway.logged("keeping the last good version")[0]["problems"][0]
    assert [gateway.post(login=login).status for login in ("u:p", None)] == [202, 401]
    assert gateway.admin("/readyz").status == 200
    write(gateway.file, good)
    eventually(lambda: gateway.metric("gateway_plan_stale") == 0)


def test_deleting_a_secrets_file_revokes_its_password_and_nothing_else(serve, sink, tmp_path):
    locked, secret = source("locked", sink.url, {"u": "p"}, path="/locked")
    secret_file = write(tmp_path / "secret.yaml", [secret])
    gateway = serve([locked, *source("other", sink.url)], "-f", secret_file)
    with gateway.connect() as wire:
        assert wire.post("/locked", login="u:p").status == 202
        secret_file.unlink()
        eventually(lambda: wire.post("/locked", login="u:p").status == 503)
        assert [wire.post(path).status for path in ("/locked", "/other")] == [401, 202]
        assert "Secret default/locked is missing" in gateway.logged("resource not ready")[0]["fix"]
        write(secret_file, [secret])
        eventually(lambda: wire.post("/locked", login="u:p").status == 202)


def test_a_removed_source_takes_its_route_and_its_metrics_along(serve, sink):
    kept = source("kept", sink.url, path="/kept")
    gateway = serve(kept + source("gone", sink.url, path="/gone"))
    assert [gateway.post(path).status for path in ("/kept", "/gone")] == [202, 202]
    gateway.reload(kept)
    assert [gateway.post(path).status for path in ("/kept", "/gone")] == [202, 404]
    assert {sample.labels.get("source") for sample in gateway.samples()} == {None, "", "default/kept"}
    assert gateway.metric("gateway_events_total") == 2


def test_a_file_that_never_rests_does_not_hold_up_a_revocation(serve, sink, tmp_path):
    folder = tmp_path / "manifests"
    folder.mkdir()
    locked, secret = source("s", sink.url, {"u": "p"})
    write(folder / "source.yaml", [locked])
    write(folder / "secret.yaml", [secret])
    gateway = serve(folder)
    (folder / "secret.yaml").unlink()
    eventually(lambda: (folder / "state.json").write_text("{}") and gateway.post(login="u:p").status == 503)


def test_a_malformed_file_is_told_by_line_and_holds_up_no_revocation(serve, sink, tmp_path):
    folder = tmp_path / "manifests"
    folder.mkdir()
    locked, secret = source("s", sink.url, {"u": "p"})
    write(folder / "source.yaml", [locked])
    write(folder / "secret.yaml", [secret])
    gateway = serve(folder)
    (folder / "odd.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: 5\n")
    (folder / "source.yaml").write_text("{")
    eventually(lambda: "odd.yaml:3: metadata must be a mapping" in gateway.log.read_text())
    assert gateway.post(login="u:p").status == 202
    (folder / "secret.yaml").unlink()
    eventually(lambda: gateway.post(login="u:p").status == 503)


def test_a_damaged_hash_shuts_out_only_its_own_user(serve, sink):
    damaged = make_hash(b"p", "argon2") + '"'
    gateway = serve(source("s", sink.url, {"unlucky": damaged, "other": "p"}))
    assert [gateway.post(login=f"{name}:p").status for name in ("unlucky", "other")] == [503, 202]
    assert gateway.logged("resource not ready")[0]["reason"] == "UnusablePassword"
    checked = run("check", "-f", gateway.file)
    assert (checked.returncode, "no complete" in checked.stdout, "Traceback" in checked.stderr) == (
        2,
        True,
        False,
    )


def test_a_version_that_was_read_whole_takes_effect_although_it_is_replaced_while_it_is_parsed(
    folder, monkeypatch
):
    def version(number):
        return {name: source(name, f"http://a.test/{number}", path=f"/{name}") for name in ("one", "two")}

    def replace_and_parse(name, text):
        for each, manifests in version(333).items():
            write(folder.path / f"{each}.yaml", manifests)
        return read_documents(name, text)

    folder.load(**version(1))
    monkeypatch.setattr(manifest_file, "read_documents", replace_and_parse)
    assert [each.sink.url for each in folder.load(**version(22)).values()] == ["http://a.test/22"] * 2


def test_the_log_has_no_more_of_a_sinks_url_than_its_scheme_host_and_port(serve, sink):
    sink.answer = lambda received: (422, {}, f"no hook at {received.target}".encode())
    hook = f"{sink.url}/services/T0/B0/SECRET"
    delivery = {"retry": 0, "deadLetterSink": {"uri": hook}}
    gateway = serve([*source("s", hook), *broker("b"), trigger("t", "b", hook, delivery=delivery)])
    assert (gateway.post().status, gateway.post_inside("/default/b").status) == (422, 202)
    eventually(lambda: gateway.logged("event parked"))
    assert {line.get("sink") for line in gateway.logged("resource ready")} == {sink.url, None}
    assert "SECRET" not in gateway.log.read_text()
