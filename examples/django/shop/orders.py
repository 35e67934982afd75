"""Each change to an order commits with its event."""

from typing import Any

from django.db import transaction

from shop.models import Order, OutboxEvent


def emit(event_type: str, order: Order, payload: dict[str, Any]) -> None:
    OutboxEvent.objects.create(type=event_type, aggregate_type="order", aggregate_id=str(order.pk), payload=payload)


@transaction.atomic
def checkout(total: int) -> Order:
    order = Order.objects.create(total=total)
    emit("order.created", order, {"id": order.pk, "total": total})
    return order


@transaction.atomic
def apply_payment(event: dict[str, Any]) -> None:
    order_id = int(event["data"]["object"]["metadata"]["order_id"])
    order = Order.objects.filter(pk=order_id).first()
    if order is None:
        raise LookupError(f"there is no order {order_id}")
    if not order.paid:
        order.paid = True
        order.save()
        emit("order.paid", order, {"id": order.pk})
