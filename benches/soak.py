"""Ten minutes of mixed traffic with kills, reloads and expiry. The books must balance."""

import hmac
import http.client
import json
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from bench import Bench, row
from rig import HOOK, MIB, SECRET, Tollhook, disk_use, route

MINUTES = 10
SENDERS = 6
CONCURRENCY = 4
ROUTE = route(
    provider="custom",
    signature={"header": "Signature"},
    dedupe={"key": "body.id", "keep": "60s"},
    reference="body.order",
    max_age="1h",
    delivery={"concurrency": CONCURRENCY, "retry": {"schedule": ["200ms"] * 20, "after_unknown": "1s"}},
)

handled: Counter[str] = Counter()
handled_lock = threading.Lock()


class FlakyShop(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self) -> None:
        # Every kill resets tollhook's connections.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n" + b"x" * 20000)

    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        works = random.random() > 0.05
        with handled_lock:
            handled[event["id"]] += works
        self.wfile.write(b"HTTP/1.1 %d Done\r\nContent-Length: 0\r\n\r\n" % (200 if works else 500))


class Visitor:
    """Sends each request until it has an answer, as a provider does."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)

    def ask(self, method: str, path: str, body: bytes | None = None, signature: str = "") -> int:
        for _ in range(600):
            try:
                self.connection.request(method, path, body, {"Signature": signature})
                reply = self.connection.getresponse()
                reply.read()
                if reply.status != 503:
                    return reply.status
            except (OSError, http.client.HTTPException):
                self.connection.close()
            time.sleep(0.05)
        raise TimeoutError("tollhook stayed away")

    def post(self, name: str, secret: str) -> int:
        padding = "x" * random.choice([100, 2000, 2000, 30_000])
        body = json.dumps({"id": name, "order": random.randrange(500), "note": padding}).encode()
        return self.ask("POST", HOOK, body, hmac.digest(secret.encode(), body, "sha256").hex())


def visit(port: int, sender: int, goes_on: Callable[[], bool]) -> list[str]:
    """Returns the events that were acknowledged."""
    visitor, acknowledged = Visitor(port), list[str]()
    for number in count():
        if not goes_on():
            break
        acknowledged.append(f"evt_{sender}_{number}")
        answers = [visitor.post(acknowledged[-1], SECRET), visitor.ask("GET", "/page")]
        answers += [visitor.post(random.choice(acknowledged[-50:]), SECRET), visitor.post("forged", "a guess")]
        if answers != [200, 200, 200, 401]:
            raise RuntimeError(f"wrong answers: {answers}")
        time.sleep(0.03)
    return acknowledged


def disturb(hook: Tollhook) -> int:
    """Returns the number of kills. They end half way, so that a leak would have time to show."""
    kills = 0
    for tick in range(1, MINUTES * 6 + 1):
        time.sleep(10)
        hook.configure(page_timeout=f"{60 + tick}s")
        hook.process.send_signal(signal.SIGHUP)
        if tick % 6 == 0:
            descriptors = len(list(Path(f"/proc/{hook.process.pid}/fd").iterdir()))
            disk = disk_use(hook.directory / "data") / MIB
            row(
                f"Minute {tick // 6}",
                f"{hook.memory('VmRSS'):.0f} MiB",
                f"{descriptors} descriptors",
                f"{disk:.0f} MiB of disk",
            )
        if tick % 2 and tick < MINUTES * 3:
            hook.kill()
            hook.start()
            kills += 1
    return kills


def soak(bench: Bench) -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), FlakyShop) as shop, ThreadPoolExecutor(SENDERS) as senders:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        upstream, ended = f"http://127.0.0.1:{shop.server_port}", threading.Event()
        with bench.tollhook(upstream=upstream, routes=[ROUTE], store={"keep_bodies": "20s"}) as hook:
            visits = [senders.submit(visit, hook.port, sender, lambda: not ended.is_set()) for sender in range(SENDERS)]
            try:
                kills = disturb(hook)
            finally:
                ended.set()
            acknowledged = {name for sender in visits for name in sender.result()}
            hook.run("drain")
        shop.shutdown()
    delivered, repeats = set(+handled), sum(times - 1 for times in (+handled).values())
    row("Acknowledged, delivered", f"{len(acknowledged):,}", f"{len(delivered):,}")
    row("Kills, repeats", str(kills), str(repeats))
    if delivered != acknowledged or repeats > kills * CONCURRENCY:
        raise SystemExit("the books do not balance")
