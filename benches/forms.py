"""The CPU that a form-signed event costs, against a body-signed one of its size."""

import hmac
import json
from statistics import median
from urllib.parse import urlencode

from bench import Bench, row
from rates import post, replay
from rig import HOOK, SECRET, route, wrk

# In the order in which 2C2P signs them. No preset lists or pins more fields.
FIELDS = {
    "version": "7.0",
    "request_timestamp": "2026-09-21 21:13:18",
    "merchant_id": "764764000000042",
    "order_id": "17200",
    "invoice_no": "17200",
    "currency": "764",
    "amount": "000000025000",
    "transaction_ref": "4100220",
    "approval_code": "831000",
    "eci": "05",
    "transaction_datetime": "2026-09-21 21:13:17",
    "payment_channel": "001",
    "payment_status": "000",
    "channel_response_code": "00",
    "channel_response_desc": "success",
    "masked_pan": "411111XXXXXX1111",
    **dict.fromkeys(
        ["stored_card_unique_id", "backend_invoice", "paid_channel", "paid_agent", "recurring_unique_id"], ""
    ),
    "user_defined_1": "ข้าวผัด 2 จาน",
    **{f"user_defined_{number}": "" for number in range(2, 6)},
    "browser_info": "Type=Chrome,Name=Chrome,Ver=140.0",
    **dict.fromkeys(["ippPeriod", "ippInterestType", "ippInterestRate", "ippMerchantAbsorbRate"], ""),
}


def mac(message: bytes, algorithm: str) -> str:
    return hmac.new(SECRET.encode(), message, algorithm).hexdigest()


def form_signed(body: bytes) -> bytes:
    return post(HOOK, "application/x-www-form-urlencoded", body)


def body_signed(size: int) -> bytes:
    event = {"id": "evt_1", "type": "payment_captured", "data": {"reference": "17200"}, "note": ""}
    body = json.dumps(event | {"note": "x" * (size - len(json.dumps(event)))}).encode()
    header = f"\r\nCko-Signature: {mac(body, 'sha256')}\r\n".encode()
    return post(HOOK, "application/json", body).replace(b"\r\n", header, 1)


def microseconds(bench: Bench, provider: str, request: bytes, keys: dict[str, object]) -> float:
    """For one request, with deliveries paused."""
    with bench.tollhook(routes=[route(provider=provider) | keys]) as hook:
        hook.run("pause", "pay")
        before = hook.cpu_seconds()
        load = wrk(hook.url, bench.seconds, replay(bench, request))
        return (hook.cpu_seconds() - before) / load.requests * 1e6


def forms(bench: Bench) -> None:
    """The target is at most twice. A duplicate is the harder case, as the store's share of it is smaller."""
    body = urlencode(FIELDS | {"hash_value": mac("".join(FIELDS.values()).encode(), "sha1")}).encode()
    requests = {"2c2p-form": form_signed(body), "checkout-com": body_signed(len(body))}
    cases: dict[str, dict[str, object]] = {"stored": {"dedupe": "off"}, "absorbed": {}}
    for name, keys in cases.items():
        pairs = [[microseconds(bench, *sent, keys) for sent in requests.items()] for _ in range(bench.rounds)]
        form, whole = (median(side) for side in zip(*pairs, strict=True))
        ratio = median(first / second for first, second in pairs)
        row(
            f"CPU for a signed form of {len(body)} B, {name}",
            f"{form:.1f} µs",
            f"body {whole:.1f} µs",
            f"{ratio:.2f} ×",
        )
