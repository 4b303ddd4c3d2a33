"""Memory and the rate of look-ups while very many orders are being checked."""

import time

from bench import Bench, row
from rig import HOOK, events, nginx, requests_served, route, wait_until, wrk

UNPAID = """listen PORT; location = /count { stub_status; }
    location / { default_type application/json; return 200 '{"status":"pending"}'; }"""


def orders(bench: Bench) -> None:
    with nginx(bench.directory, 1, UNPAID) as shop:
        http = {"url": f"http://127.0.0.1:{shop}/orders/{{reference}}", "state": "body.status"}
        settings = {"http": http, "id": "body.data.object.id", "paid": ["paid"], "unpaid": ["pending"], "within": "1d"}
        paying = route(pays={"body.type": "charge.succeeded"}, delivery={"concurrency": 64})
        with bench.tollhook(orders=settings, routes=[paying]) as hook:
            count = hook.fill(bench.orders)
            wait_until(lambda: hook.api("/status")["backlog"]["checking"] >= count, every=0.2)
            row("Orders being checked, and peak memory", f"{count:,}", f"{hook.memory():.0f} MiB")
            for rate in [50, 500, 100_000]:
                hook.stop()
                hook.configure(orders=settings | {"rate": f"{rate}/s"})
                hook.start()
                measured = look_ups_per_second(shop, bench.seconds)
                row(f"Look-ups with rate: {rate}/s", f"{measured:,.0f}/s", f"{hook.memory():.0f} MiB")
            load = wrk(hook.url + HOOK, bench.seconds, events())
            row("Acknowledgements meanwhile", f"{load.rate:,.0f}/s", f"{hook.memory():.0f} MiB")


def look_ups_per_second(shop: int, seconds: int) -> float:
    before, start = requests_served(shop), time.monotonic()
    time.sleep(seconds)
    # The second reading counts itself.
    return (requests_served(shop) - before - 1) / (time.monotonic() - start)
