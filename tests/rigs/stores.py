"""A real redis-server, and librdkafka's mock of a Kafka cluster, on loopback."""

import ctypes
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis

from tests.rigs.programs import free_port, program, running


@contextmanager
def redis_server(
    folder: Path, port: int, *flags: object, prefix: Sequence[object] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    folder.mkdir(parents=True, exist_ok=True)
    command = [
        *prefix,
        program("redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--dir",
        folder,
        "--save",
        "",
        # A broker refuses a Redis that keeps nothing. No test kills the machine, so none needs a sync.
        *("--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", 0),
    ]
    with running([*command, *flags], port, folder / "redis.log") as process:
        for _ in range(3000):
            with socket.create_connection(("127.0.0.1", port)) as probe:
                probe.sendall(b"DBSIZE\r\n")
                if not _answer(probe).startswith(b"-LOADING"):
                    break
            time.sleep(0.02)
        yield process


def _answer(probe: socket.socket) -> bytes:
    try:
        return probe.recv(100)
    except ConnectionResetError:
        return b""  # It speaks only TLS.


class RestorableRedis(ExitStack):
    """A Redis that can crash, and come back with the data of an earlier moment. Its users stay."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.port = free_port()
        self._folder = folder
        self._process = self.enter_context(redis_server(folder, self.port))

    def back_up(self) -> None:
        shutil.rmtree(self._folder / "backup", ignore_errors=True)
        shutil.copytree(self._folder / "appendonlydir", self._folder / "backup")

    def roll_back(self) -> None:
        """Go back to the last backup, or to no data if there is none."""
        with redis.Redis(port=self.port, decode_responses=True) as client:
            users = [word for line in client.acl_list() for word in f"--{line}".split()]
        self._process.kill()
        self.close()
        shutil.rmtree(self._folder / "appendonlydir")
        if (self._folder / "backup").exists():
            shutil.copytree(self._folder / "backup", self._folder / "appendonlydir")
        self._process = self.enter_context(redis_server(self._folder, self.port, *users))


class MockKafka:
    """It speaks the real protocol, makes a topic of four partitions on first use, and keeps 5 MB of each."""

    def __init__(self) -> None:
        import confluent_kafka
        import psutil

        assert confluent_kafka.libversion()
        path = next(each.path for each in psutil.Process().memory_maps() if "librdkafka" in each.path)
        self._library = library = ctypes.CDLL(path)
        library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        library.rd_kafka_conf_new.restype = ctypes.c_void_p
        settings, error = ctypes.c_void_p(library.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
        library.rd_kafka_conf_set(settings, b"log_level", b"0", error, 512)
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, settings, error, 512))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        self.servers: str = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)

    def create_topic(self, name: str, partitions: int = 4) -> None:
        self._library.rd_kafka_mock_topic_create(self._cluster, name.encode(), partitions, 1)

    def set_up(self, up: bool) -> None:
        change = (
            self._library.rd_kafka_mock_broker_set_up if up else self._library.rd_kafka_mock_broker_set_down
        )
        change(self._cluster, 1)

    def advertise(self, host: str, port: int) -> None:
        """Name this address as the broker's in metadata. The mock still listens where it did."""
        self._library.rd_kafka_mock_broker_set_host_port(self._cluster, 1, host.encode(), port)

    def fail_next(self, api_key: int, error_code: int, times: int = 1) -> None:
        errors = (ctypes.c_int * times)(*[error_code] * times)
        self._library.rd_kafka_mock_push_request_errors_array(
            self._cluster, api_key, ctypes.c_size_t(times), errors
        )

    def count_requests(self) -> None:
        """Begin to record the requests that `requests_seen` gives."""
        self._library.rd_kafka_mock_start_request_tracking(self._cluster)

    def requests_seen(self) -> set[int]:
        """Return the API keys of the recorded requests."""
        library, count = self._library, ctypes.c_size_t()
        library.rd_kafka_mock_get_requests.restype = ctypes.POINTER(ctypes.c_void_p)
        library.rd_kafka_mock_request_api_key.restype = ctypes.c_int16
        requests = library.rd_kafka_mock_get_requests(self._cluster, ctypes.byref(count))
        keys = {
            library.rd_kafka_mock_request_api_key(ctypes.c_void_p(each)) for each in requests[: count.value]
        }
        library.rd_kafka_mock_request_destroy_array(requests, count)
        return keys

    def stop_failing(self, api_key: int) -> None:
        self._library.rd_kafka_mock_clear_request_errors(self._cluster, api_key)

    def fail_topic(self, name: str, error_code: int) -> None:
        """Put this error on the topic in every Metadata response. 0 ends that."""
        self._library.rd_kafka_mock_topic_set_error(self._cluster, name.encode(), error_code)

    def close(self) -> None:
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._client)
