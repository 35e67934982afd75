import json
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand
from django.db import IntegrityError, transaction

from shop.models import InboxMessage
from shop.orders import apply_payment


class Command(BaseCommand):
    help = "Handles Stripe's messages until none is pending."

    def handle(self, *args: Any, **options: Any) -> None:
        while self.consume_one():
            pass

    def consume_one(self) -> bool:
        message = None
        try:
            with transaction.atomic():
                # Not first(), which would sort the whole backlog for each message.
                message = next(iter(InboxMessage.objects.filter(source="stripe", status="pending")[:1]), None)
                if message is None:
                    return False
                if message.type == "payment_intent.succeeded":
                    apply_payment(json.loads(message.body))
                    message.mark("done")
                else:
                    message.mark("unhandled", "the shop has no use for this type")
        except Exception as error:
            if message is None:
                raise
            # The handler's writes are undone. The message comes back after a wait, and ends in quarantine.
            self.stderr.write(f"message {message.pk} failed: {error!r}")
            with suppress(IntegrityError), transaction.atomic():
                message.mark("failed", str(error))
        return True
