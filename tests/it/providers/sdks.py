"""Prints whether each provider's own SDK accepts a delivery, under each of two secrets."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import Adyen.util
import jwt
import razorpay
import standardwebhooks
import stripe
import svix.webhooks
from linebot.v3.webhook import SignatureValidator
from paddle_billing.Notifications import Secret, Verifier
from slack_sdk.signature import SignatureVerifier
from square.utils.webhooks_helper import verify_signature

REFUSALS = (
    stripe.SignatureVerificationError,
    standardwebhooks.WebhookVerificationError,
    svix.webhooks.WebhookVerificationError,
    razorpay.errors.SignatureVerificationError,
    jwt.InvalidSignatureError,
)


def accepts(provider, secret, url, headers, body):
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
        case _:
            raise ValueError(provider)
    return True


def verdict(delivery, secret):
    try:
        return accepts(delivery["provider"], secret, delivery["url"], dict(delivery["headers"]), delivery["body"])
    except REFUSALS:
        return False


# Paddle's SDK allows five seconds, which importing the others can take.
os.environ["TEST_MODE"] = "1"
verdicts = {
    delivery["provider"]: {name: verdict(delivery, delivery[name]) for name in ("secret", "former_secret")}
    for delivery in json.loads(Path(sys.argv[1]).read_bytes())
}
print(json.dumps(verdicts))
