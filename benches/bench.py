"""What every part of the benchmark shares: its settings, taking turns, and printing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rig import Load, Tollhook


@dataclass
class Bench:
    binary: Path
    directory: Path
    seconds: int
    rounds: int
    backup_size: int
    orders: int
    app: int
    proxy: int

    def tollhook(self, **config: object) -> Tollhook:
        return Tollhook(self.binary, self.directory, self.app, **config)

    def nginx_url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.proxy}{path}"

    def compare(self, name: str, ours: Callable[[], Load], peer_name: str, peer: Callable[[], Load]) -> None:
        """Runs the two in turns, since the machine's speed drifts, and prints the medians."""
        pairs = [(ours(), peer()) for _ in range(self.rounds)]
        rates = [median(pair[side].rate for pair in pairs) for side in (0, 1)]
        ratio = median(first.rate / second.rate for first, second in pairs)
        row(name, f"{rates[0]:,.0f}/s", f"{peer_name} {rates[1]:,.0f}/s", f"{ratio:.2f} ×")
        if all(first.p99 and second.p99 for first, second in pairs):
            p99 = [median(pair[side].p99 for pair in pairs) for side in (0, 1)]
            ratio = median(first.p99 / second.p99 for first, second in pairs)
            row("  p99", f"{p99[0]:.1f} ms", f"{peer_name} {p99[1]:.1f} ms", f"{ratio:.2f} ×")


def row(name: str, *cells: str) -> None:
    print(f"{name:58}" + "".join(f"{cell:>24}" for cell in cells), flush=True)
