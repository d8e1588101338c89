import hashlib
import http.server
import socket
import threading
import time

import pytest

from pyro_models.data import downloads
from pyro_models.data.downloads import RemoteFile, fetch
from pyro_models.errors import InputError

CONTENT = b"0123456789" * 10_000
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/absent":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        if self.path == "/cut":
            self.wfile.write(CONTENT[:1000])
            return
        for start in range(0, len(CONTENT), 20_000):
            self.wfile.write(CONTENT[start : start + 20_000])
            time.sleep(0.3 if self.path == "/slow" else 0)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRO_MODELS_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def test_a_file_is_downloaded_once(server, cache):
    file = RemoteFile("set/a.bin", f"{server.url}/a", CHECKSUM)
    assert fetch(file) == fetch(file) == cache / "set/a.bin"
    assert (cache / "set/a.bin").read_bytes() == CONTENT
    assert server.requests == ["/a"]


def test_local_copies_come_first_in_order_and_may_be_repacked(server, tmp_path):
    file = RemoteFile("set/a.bin", f"{server.url}/a", CHECKSUM)
    for folder in ["system", "cache", "data"]:
        copy = tmp_path / folder / "set/a.bin"
        copy.parent.mkdir(parents=True)
        copy.write_bytes(b"repacked")
        assert fetch(file, also=[tmp_path / "system/set/a.bin"]) == copy
    assert server.requests == []


@pytest.mark.parametrize(
    ("route", "checksum", "cause"),
    [
        ("a", "md5:" + "0" * 32, "checksum is wrong"),
        ("absent", CHECKSUM, "HTTP 404"),
        ("cut", None, "connection failed"),
    ],
)
def test_a_failure_says_why_and_where_to_put_the_file(server, cache, route, checksum, cause):
    with pytest.raises(InputError, match=cause) as caught:
        fetch(RemoteFile("set/a.bin", f"{server.url}/{route}", checksum, advice="Ask for it."))
    message = str(caught.value)
    assert "\n" not in message
    assert str(cache / "set/a.bin") in message
    assert message.endswith("Ask for it.")
    assert list((cache / "set").iterdir()) == []


def test_a_hanging_name_lookup_is_given_up(server, monkeypatch):
    released = threading.Event()

    def hang(*_, **__):
        released.wait(30)
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", hang)
    monkeypatch.setattr(downloads, "STALL_SECONDS", 0.2)
    with pytest.raises(InputError, match="no answer for"):
        fetch(RemoteFile("a.bin", f"{server.url}/a", CHECKSUM))
    released.set()


def test_a_slow_download_may_outlast_the_stall_limit(server, monkeypatch):
    monkeypatch.setattr(downloads, "STALL_SECONDS", 1.0)
    assert fetch(RemoteFile("a.bin", f"{server.url}/slow", CHECKSUM)).read_bytes() == CONTENT


def test_a_cache_that_cannot_be_written_is_named(server, cache):
    cache.write_text("a file where the folder should be")
    with pytest.raises(InputError, match="cache cannot be written"):
        fetch(RemoteFile("set/a.bin", f"{server.url}/a", CHECKSUM))


def test_a_file_without_an_address_must_be_supplied():
    with pytest.raises(InputError, match=r"a\.bin is not on this machine.*PYRO_MODELS_DATA/set/a\.bin"):
        fetch(RemoteFile("set/a.bin", None, None))
