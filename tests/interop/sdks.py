"""Signs or verifies with the providers' own Python SDKs. Jobs come on standard input, as JSON."""

import json
import sys
from datetime import datetime, timezone
from types import SimpleNamespace


def sign(sdk, secret, body):
    if sdk == "stripe":
        import stripe

        return {"stripe-signature": stripe.WebhookSignature.generate_signature_header(body, secret)}
    now = datetime.now(timezone.utc)
    prefix = "svix" if sdk == "svix" else "webhook"
    return {
        f"{prefix}-id": "msg_1",
        f"{prefix}-timestamp": str(int(now.timestamp())),
        f"{prefix}-signature": standard(sdk).Webhook(secret).sign("msg_1", now, body),
    }


def standard(sdk):
    if sdk == "svix":
        from svix import webhooks
    else:
        from standardwebhooks import webhooks
    return webhooks


def verify(sdk, secret, body, headers, url):
    if sdk == "square":
        from square.utils.webhooks_helper import verify_signature

        signature = headers["x-square-hmacsha256-signature"]
        return verify_signature(
            request_body=body, signature_header=signature, signature_key=secret, notification_url=url
        )
    if sdk == "paddle":
        from paddle_billing.Notifications import Secret, Verifier

        request = SimpleNamespace(headers={name.title(): value for name, value in headers.items()}, body=body.encode())
        # Its own 5 s are too few on a busy machine.
        return Verifier(maximum_variance=300).verify(request, Secret(secret))
    if sdk == "stripe":
        import stripe

        return holds(
            lambda: stripe.Webhook.construct_event(body, headers["stripe-signature"], secret),
            stripe.SignatureVerificationError,
        )
    module = standard(sdk)
    return holds(lambda: module.Webhook(secret).verify(body, headers), module.WebhookVerificationError)


def holds(check, refusal):
    try:
        check()
    except refusal:
        return False
    return True


json.dump([verify(**job) if "headers" in job else sign(**job) for job in json.load(sys.stdin)], sys.stdout)
