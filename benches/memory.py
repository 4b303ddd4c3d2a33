"""Slow readers, large events and a provider, all at once and within 128 MiB."""

import hashlib
import hmac
import json
import os
import resource
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

from bench import Bench, row
from rig import HOOK, MIB, SECRET, Tollhook, get, nginx, route, timed, wait_until

CAP = 128 * MIB
READERS = 2900
FILE_SIZE = 8 * MIB
EVENTS = 128
EVENT_SIZE = 5_000_000
SENDERS = 8
LARGE_HOOK = "/webhooks/large"
SLOWEST_ANSWER = 0.3


def memory(bench: Bench) -> None:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    (bench.directory / "file").write_bytes(os.urandom(FILE_SIZE))
    # A small send buffer, or the kernel would keep megabytes for each reader.
    site = f"listen PORT sndbuf=16k; location = /file {{ root {bench.directory}; }} location / {{ return 200 ok; }}"
    with ExitStack() as stack:
        app = stack.enter_context(nginx(bench.directory, 1, site, connections=2 * READERS))
        handler = stack.enter_context(slow_handler())
        delivery = {"concurrency": 64, "url": f"http://127.0.0.1:{handler}/"}
        hook = Tollhook(
            bench.binary, bench.directory, app, routes=[route(), route("large", LARGE_HOOK, delivery=delivery)]
        )
        cgroup = stack.enter_context(capped_cgroup())
        if cgroup:
            hook.wrapper = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(cgroup)]
        stack.enter_context(hook)
        row(
            "The cap of 128 MiB",
            "a cgroup of its own" if cgroup else "none could be set; judged by the peak resident size",
        )

        done = threading.Event()
        pool = stack.enter_context(ThreadPoolExecutor(SENDERS + 2))
        readers = [stack.enter_context(start_reading(hook)) for _ in range(READERS)]
        stack.callback(done.set)
        reading = pool.submit(read_slowly, readers, done)
        providing = pool.submit(provide, hook, done)
        sent = sum(pool.map(lambda _: send(hook, LARGE_HOOK, EVENT_SIZE), range(EVENTS)))
        wait_until(lambda: metric(hook, 'tollhook_attempts_total{route="large"', "success") == EVENTS, every=0.2)
        done.set()
        reading.result()
        answers, peak = providing.result(), hook.memory()

        cut = metric(hook, "tollhook_evicted_total")
        row("Slow readers of 8 MiB", f"{READERS:,}", f"{cut:.0f} cut off")
        row("Events of 5 MB, delivered at concurrency 64", f"{EVENTS}", f"{sent - EVENTS} sent again")
        row(
            "The provider's answers meanwhile",
            f"median {median(answers) * 1e3:.0f} ms",
            f"slowest {max(answers) * 1e3:.0f} ms",
        )
        row("Peak resident size", f"{peak:.0f} MiB", f"{hook.memory('RssFile'):.0f} MiB of it code")
        if cut or max(answers) > SLOWEST_ANSWER or (not cgroup and peak * MIB > CAP):
            raise RuntimeError("a target was missed")


@contextmanager
def capped_cgroup() -> Iterator[Path | None]:
    """A child of this process's own memory cgroup, with no swap. None where one cannot be made."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controllers: path.lstrip("/") for _, controllers, path in lines}
    if "memory" in own:
        parent, limits = Path("/sys/fs/cgroup/memory", own["memory"]), {"limit_in_bytes": CAP, "swappiness": 0}
    else:
        parent, limits = Path("/sys/fs/cgroup", own[""]), {"max": CAP, "swap.max": 0}
    cgroup = parent / f"tollhook-bench-{os.getpid()}"
    with ExitStack() as stack:
        try:
            cgroup.mkdir()
            stack.callback(cgroup.rmdir)
            for name, value in limits.items():
                (cgroup / f"memory.{name}").write_text(str(value))
            is_capped = True
        except OSError:
            is_capped = False
        yield cgroup if is_capped else None


@contextmanager
def slow_handler() -> Iterator[int]:
    """Takes longer over an event than it takes to send one, so that deliveries pile up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(0.3)
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def start_reading(hook: Tollhook) -> socket.socket:
    reader = socket.socket()
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
    reader.connect(("127.0.0.1", hook.port))
    reader.sendall(b"GET /file HTTP/1.1\r\nHost: shop.test\r\n\r\n")
    if not reader.recv(4096).startswith(b"HTTP/1.1 200"):
        raise RuntimeError("a reader was not served")
    reader.setblocking(False)
    return reader


def read_slowly(readers: list[socket.socket], done: threading.Event) -> None:
    """About 2 KiB a second each."""
    while not done.is_set():
        for start in range(0, len(readers), 100):
            for reader in readers[start : start + 100]:
                with suppress(BlockingIOError):
                    reader.recv(2048)
            done.wait(100 / len(readers))


def provide(hook: Tollhook, done: threading.Event) -> list[float]:
    """The seconds that each small event took."""

    def send_once() -> None:
        if send(hook, HOOK, 2048) > 1:
            raise RuntimeError("the provider got 503")

    answers = []
    while not done.wait(0.05):
        answers.append(timed(send_once))
    return answers


def send(hook: Tollhook, path: str, size: int) -> int:
    """Sends a new event, each time on a new connection, until it is taken. Returns how many times."""
    name = uuid.uuid4().hex
    event = {"id": f"evt_{name}", "type": "charge.succeeded", "data": {"object": {"id": f"ch_{name}"}}}
    body = json.dumps(event).encode().ljust(size)
    for count in range(1, 20):
        now = int(time.time())
        signature = hmac.new(SECRET.encode(), b"%d.%s" % (now, body), hashlib.sha256).hexdigest()
        connection = HTTPConnection("127.0.0.1", hook.port)
        with suppress(ConnectionError):
            connection.request("POST", path, body, {"Stripe-Signature": f"t={now},v1={signature}"})
            if connection.getresponse().status == 200:
                return count
    raise RuntimeError(f"{path} takes no event")


def metric(hook: Tollhook, start: str, label: str = "") -> float:
    lines = get(f"http://127.0.0.1:{hook.admin}/metrics").decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(start) and label in line)
