"""The real download code, against a server on the loopback address."""

import gzip
import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sutro_check.data import mnist
from sutro_check.errors import UnavailableError
from sutro_check.testing.entries import SEEDS, faults, frozen, gate, make_entry

pytestmark = pytest.mark.slow

LABELS = b"\0\0\x08\x01\0\0\0\x03\x07\x02\x01"
ZIPPED = gzip.compress(LABELS)
FILE = mnist.IdxFile(
    "tiny-idx1-ubyte", hashlib.sha256(ZIPPED).hexdigest(), hashlib.sha256(LABELS).hexdigest()
)


class Mirror(BaseHTTPRequestHandler):
    """The first part of a path says how the mirror behaves."""

    def do_GET(self):
        self.server.asked.append(kind := self.path.split("/")[1])
        self.send_response(404 if kind == "gone" else 200)
        self.send_header("Content-Length", str(len(ZIPPED)))
        self.end_headers()
        self.wfile.write({"cut": ZIPPED[:9], "wrong": ZIPPED[::-1]}.get(kind, ZIPPED))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("SUTRO_MNIST_DIR", raising=False)
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.offer = lambda *kinds: monkeypatch.setattr(
            mnist, "MIRRORS", [f"{server.url}/{kind}/" for kind in kinds]
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_with_a_progress_bar(server, capsys):
    server.offer("good", "gone")
    assert mnist.read(FILE).tolist() == mnist.read(FILE).tolist() == [7, 2, 1]
    assert server.asked == ["good"]
    assert "Downloading tiny-idx1-ubyte.gz" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["cut", "wrong", "gone"])
def test_a_bad_mirror_leaves_nothing_in_the_cache_and_the_next_is_tried(server, fault, tmp_path):
    server.offer(fault)
    with pytest.raises(UnavailableError, match=r"could not be downloaded.*SUTRO_MNIST_DIR"):
        mnist.read(FILE)
    assert not [*tmp_path.glob("cache/mnist/[!.]*")]
    server.offer(fault, "good")
    assert mnist.read(FILE).tolist() == [7, 2, 1]


def test_a_damaged_download_is_fetched_again(server, tmp_path):
    server.offer("good")
    mnist.read(FILE)
    (tmp_path / "cache/mnist/tiny-idx1-ubyte.gz").write_bytes(ZIPPED[:5])
    assert mnist.read(FILE).tolist() == [7, 2, 1]
    assert server.asked == ["good", "good"]


def test_two_processes_at_once_download_once(server):
    script = (
        "from sutro_check.data.mnist import *; from sutro_check.data import mnist\n"
        f"mnist.MIRRORS = ['{server.url}/good/']; assert read({FILE!r}).tolist() == [7, 2, 1]"
    )
    both = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert server.asked == ["good"]


def test_offline_the_verdict_is_incomplete_and_one_message_says_what_to_do(
    mnist_folder, server, tmp_path
):
    entry = make_entry(tmp_path / "entry", tier="medium", accuracy_target=88, seeds=SEEDS)
    with pytest.MonkeyPatch.context() as online:
        online.setenv("SUTRO_MNIST_DIR", str(mnist_folder))
        online.setenv("SUTRO_CACHE_DIR", str(tmp_path / "another cache"))
        frozen(entry)
    result = gate(entry, env={"https_proxy": server.url})  # a proxy that connects to nothing
    assert result.verdict == "incomplete"
    [message] = faults(result).values()
    assert all(part in message for part in ["SUTRO_MNIST_DIR", *(f.name for f in mnist.FILES)])


def test_a_cache_that_cannot_be_written_says_where_to_put_the_files(server, tmp_path):
    server.offer("good")
    (tmp_path / "cache").touch()
    with pytest.raises(UnavailableError, match=r"can't be written.*SUTRO_MNIST_DIR"):
        mnist.read(FILE)
    assert server.asked == []
