import os
import subprocess
import sys

from tests.rigs.programs import free_port, running
from tests.support.needs import ROOT
from tests.support.waiting import eventually
from tests.support.wire import Wire


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel], check=True
    )

    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    imported = subprocess.check_output(
        [sys.executable, "-c", "import gateway; print(gateway.__file__)"], **where
    )
    assert imported.decode().startswith(str(site))
    port, output = free_port(), tmp_path / "demo.log"
    admin_port = free_port()
    command = [sys.executable, site / "bin" / "gateway", "demo", "--port", port, "--admin-port", admin_port]
    with running(command, port, output, **where), Wire(port) as wire:
        eventually(lambda: "curl" in output.read_text())
        assert wire.post("/events", login="user:pw").status == 202
        eventually(lambda: "type: lab.ping" in output.read_text())
        assert f"http://127.0.0.1:{admin_port}/" in output.read_text()
        with Wire(admin_port) as admin:
            for file in (ROOT / "gateway" / "admin" / "page").iterdir():
                path = f"/{file.name}".removesuffix("index.html")
                assert admin.post(path, {"host": "localhost"}, method="GET").body == file.read_bytes()
