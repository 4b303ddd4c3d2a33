"""Prints whether each provider's own SDK accepts a delivery, and whether it accepts its former secret and body."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import Adyen.util
import braintree
import gocardless_pro.errors
import gocardless_pro.webhooks
import jwt
import payos
import paypalrestsdk
import razorpay
import standardwebhooks
import stripe
import svix.webhooks
from linebot.v3.webhook import SignatureValidator
from mercadopago.webhook.validator import InvalidWebhookSignatureError, WebhookSignatureValidator
from OpenSSL import crypto
from paddle_billing.Notifications import Secret, Verifier
from phonepe.sdk.pg.common.utils.hash_utils import is_callback_valid
from sendgrid.helpers.eventwebhook import EventWebhook
from slack_sdk.signature import SignatureVerifier
from square.utils.webhooks_helper import verify_signature
from twilio.request_validator import RequestValidator

REFUSALS = (
    stripe.SignatureVerificationError,
    standardwebhooks.WebhookVerificationError,
    svix.webhooks.WebhookVerificationError,
    razorpay.errors.SignatureVerificationError,
    jwt.InvalidSignatureError,
    braintree.exceptions.InvalidSignatureError,
    gocardless_pro.errors.InvalidSignatureError,
    InvalidWebhookSignatureError,
    payos.WebhookError,
)


def accepts(provider: str, secret: str, url: str, headers: dict[str, str], body: str, params: dict[str, str]) -> bool:
    form = dict(parse_qsl(body, keep_blank_values=True))
    match provider:
        case "stripe":
            stripe.Webhook.construct_event(body, headers["Stripe-Signature"], secret)
        case "standard-webhooks":
            standardwebhooks.Webhook(secret).verify(body, headers)
        case "svix":
            svix.webhooks.Webhook(secret).verify(body, headers)
        case "razorpay":
            razorpay.Client().utility.verify_webhook_signature(body, headers["X-Razorpay-Signature"], secret)
        case "2c2p":
            jwt.decode(json.loads(body)["payload"], secret, algorithms=["HS256"])
        case "slack":
            return SignatureVerifier(secret).is_valid_request(body, headers)
        case "paddle":
            return Verifier().verify(SimpleNamespace(body=body.encode(), headers=headers), Secret(secret))
        case "line":
            return SignatureValidator(secret).validate(body, headers["x-line-signature"])
        case "square":
            signature = headers["x-square-hmacsha256-signature"]
            return verify_signature(
                request_body=body, signature_header=signature, signature_key=secret, notification_url=url
            )
        case "adyen":
            # The SDK looks at a batch's first item only.
            batches = [{"notificationItems": [item]} for item in json.loads(body)["notificationItems"]]
            return all(Adyen.util.is_valid_hmac_notification(batch, secret) for batch in batches)
        case "braintree":
            config = braintree.Configuration(braintree.Environment.Development, "shop", params["public_key"], secret)
            braintree.BraintreeGateway(config).webhook_notification.parse(form["bt_signature"], form["bt_payload"])
        case "gocardless":
            gocardless_pro.webhooks.parse(body, secret, headers["Webhook-Signature"])
        case "mercadopago":
            data_id = dict(parse_qsl(urlsplit(url).query))["data.id"]
            signature, request_id = headers["x-signature"], headers.get("x-request-id")
            WebhookSignatureValidator.validate(signature, request_id, data_id, secret, tolerance_seconds=300)
        case "payos":
            payos.PayOS(client_id="unused", api_key="unused", checksum_key=secret).webhooks.verify(body)
        case "phonepe":
            return is_callback_valid(*secret.split(":"), headers["Authorization"])
        case "twilio":
            content = body if "bodySHA256" in url else form
            return RequestValidator(secret).validate(url, content, headers["X-Twilio-Signature"])
        case "sendgrid":
            signed = (headers[f"X-Twilio-Email-Event-Webhook-{name}"] for name in ("Signature", "Timestamp"))
            return EventWebhook(secret).verify_signature(body, *signed)
        case "paypal":
            # Its public function would download the certificate.
            sent_id, time, signature = (headers[f"PAYPAL-TRANSMISSION-{name}"] for name in ("ID", "TIME", "SIG"))
            certificate = crypto.load_certificate(crypto.FILETYPE_PEM, secret.encode())
            return paypalrestsdk.WebhookEvent._verify_signature(
                sent_id, time, params["webhook_id"], body, certificate, signature, "sha256"
            )
        case _:
            raise ValueError(provider)
    return True


def verdict(delivery: dict[str, Any], secret: str, body: str) -> bool:
    try:
        return accepts(
            delivery["provider"], secret, delivery["url"], dict(delivery["headers"]), body, delivery["params"]
        )
    except REFUSALS:
        return False


# Paddle's SDK allows five seconds, which importing the others can take.
os.environ["TEST_MODE"] = "1"
verdicts = [
    [it["provider"], verdict(it, it["secret"], it["body"]), verdict(it, it["former_secret"], it["former_body"])]
    for it in json.loads(Path(sys.argv[1]).read_bytes())
]
print(json.dumps(verdicts))
