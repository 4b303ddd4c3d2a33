"""A handler that verifies with Stripe's SDK, and notes each event that it takes."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import stripe


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        signature = self.headers["Stripe-Signature"]
        tolerance = int(os.environ["TOLERANCE"])
        try:
            event = stripe.Webhook.construct_event(body, signature, os.environ["SECRET"], tolerance)
        except stripe.SignatureVerificationError:
            self.send_error(400)
            return
        with open("handled", "a", encoding="utf-8") as handled:
            print(event.id, file=handled)
        self.send_response(200)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
