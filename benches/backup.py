"""A large backup through gzip while tollhook serves, restored and compared."""

import hashlib
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bench import Bench, row
from rig import MIB, Load, Tollhook, events, route, timed, wrk

# Larger than gzip's window, so that the bodies, which are alike, do not shrink to nothing.
BODY_SIZE = 64 << 10
LIVE_HOOK = "/webhooks/live"
ROUTES = [route(), route("live", LIVE_HOOK)]


def backup(bench: Bench) -> None:
    with bench.tollhook(routes=ROUTES) as hook:
        hook.run("pause", "pay")
        hook.fill(bench.backup_size // BODY_SIZE, size=BODY_SIZE)
        # So that the peak is the backup's own.
        hook.stop()
        hook.start()
        row("Peak memory before the backup", f"{hook.memory():.0f} MiB")
        zipped = hook.directory / "backup.gz"
        with ThreadPoolExecutor() as pool:
            copying = pool.submit(timed, lambda: back_up(hook, zipped))
            loads = [serve_a_second(hook)]
            while not copying.done():
                loads.append(serve_a_second(hook))
        row("Backup through gzip", f"{copying.result():.1f} s", f"{zipped.stat().st_size / MIB:,.0f} MiB zipped")
        row("  the server's peak memory", f"{hook.memory():.0f} MiB")
        for name, seconds in zip(["pages", "acknowledgements"], zip(*loads, strict=True), strict=True):
            served, slowest = sum(load.requests for load in seconds), max(load.p99 for load in seconds)
            row(f"  {name} meanwhile", f"{served:,}", f"worst p99 {slowest:.0f} ms")

        subprocess.run(["gunzip", zipped], check=True)
        plain = zipped.with_suffix("")
        restored = bench.tollhook(routes=ROUTES)
        row("Restore", f"{restored.run('restore', str(plain)):.1f} s", f"{plain.stat().st_size / MIB:,.0f} MiB")
        plain.unlink()
        with restored:
            original, copy = digest(hook), digest(restored)
        if original != copy or original[0] < bench.backup_size // BODY_SIZE:
            raise RuntimeError(f"the events differ: {original} became {copy}")
        row("Events that are the same after it", f"{copy[0]:,}")


def serve_a_second(hook: Tollhook) -> tuple[Load, Load]:
    """Duplicates, so that the store does not grow faster than it is copied."""
    pages = wrk(hook.url + "/page", 1, connections=1)
    return pages, wrk(hook.url + LIVE_HOOK, 1, events("duplicate"), connections=1)


def back_up(hook: Tollhook, file: Path) -> None:
    with output(hook, "backup", "-") as plain, file.open("wb") as zipped:
        subprocess.run(["gzip"], stdin=plain, stdout=zipped, check=True)


def digest(hook: Tollhook) -> tuple[int, str]:
    """The number of the paused route's events, and a hash of them with their requests and states."""
    count, hashed = 0, hashlib.sha256()
    with output(hook, "events", "export", "--json", "--route=pay") as lines:
        for line in lines:
            count += 1
            hashed.update(line)
    return count, hashed.hexdigest()


@contextmanager
def output(hook: Tollhook, *arguments: str) -> Iterator[IO[bytes]]:
    command = [str(hook.binary), *arguments]
    with subprocess.Popen(command, cwd=hook.directory, env=hook.environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
