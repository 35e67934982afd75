from django.db import models


class Order(models.Model):
    total = models.IntegerField()
    paid = models.BooleanField(default=False)

    class Meta:
        db_table = "orders"


class OutboxEvent(models.Model):
    """Create one to emit it. sealpost gives it its id, which the new object does not learn."""

    id = models.TextField(primary_key=True, db_default=None)
    type = models.TextField()
    aggregate_type = models.TextField(null=True)
    aggregate_id = models.TextField(null=True)
    payload = models.JSONField()

    class Meta:
        managed = False
        db_table = "sealpost_outbox"


class InboxMessage(models.Model):
    """Change it with `mark`, never `save`: a view reports no changed rows, so Django would go on to insert."""

    position = models.IntegerField(primary_key=True)
    source = models.TextField()
    type = models.TextField()
    status = models.TextField()
    reason = models.TextField(null=True)
    body = models.TextField()

    class Meta:
        managed = False
        db_table = "sealpost_inbox"

    def mark(self, status: str, reason: str | None = None) -> None:
        """Raises IntegrityError, and rolls the transaction back, if the message is no longer pending."""
        InboxMessage.objects.filter(pk=self.pk).update(status=status, reason=reason)
