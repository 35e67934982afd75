"""Today's binary opens a file that the release wrote, and finishes its work."""

from shop import RELEASE, TODAY, Shop

with Shop() as shop:
    ids = shop.fill(RELEASE)
    released_format = shop.sql("SELECT format FROM sealpost_version")
    shop.run(TODAY, "backup", "before.db")
    shop.run(TODAY, "doctor")
    assert "sealpost init" in shop.attempt(TODAY, "status").stderr
    assert shop.sql("SELECT format FROM sealpost_version") == released_format, "a look migrated the file"
    shop.run(RELEASE, "restore", "before.db", "--yes", "--db", "rolled-back.db")

    shop.run(TODAY, "init")
    assert shop.emit(TODAY, "order.created", 1, "--key", "first") == ids[0], "the key is forgotten"
    assert shop.sql("SELECT count(*) FROM sealpost_once") == 1
    # Before any chore could rewrite the capture's triggers.
    shop.sql("UPDATE parcels SET weight = 600")
    shop.emit(TODAY, "order.closed", 1)
    shop.receiver.refused.clear()
    shop.run(TODAY, "quarantine", "retry", ids[1], "--yes")
    shop.run(TODAY, "inbox", "retry", "m2", "--yes")
    with shop.serve(TODAY):
        shop.post({"id": "m1", "type": "customer.created"})
        shop.drain()

    got = sorted(shop.receiver.events, key=lambda event: event["type"].split(".")[0])
    assert [(event["type"], event["sequence"]) for event in got] == [
        ("order.created", 1),
        ("order.paid", 2),
        ("order.shipped", 3),
        ("order.closed", 4),
        ("parcel.created", 1),
        ("parcel.updated", 2),
    ], got
    assert set(ids) < {event["id"] for event in got} and len({event["origin"] for event in got}) == 1, got
    assert shop.sql("SELECT group_concat(status) FROM sealpost_inbox") == "pending,pending"
    assert "capture" not in shop.run(TODAY, "alerts"), "renewing the triggers was taken for a fault"
    shop.run(TODAY, "doctor")
    shop.run(TODAY, "restore", "before.db", "--yes")
    shop.run(TODAY, "explain", ids[1])

# The release kept no config's path, and an endpoint that leaves at the upgrade must be paused all the same.
with Shop() as shop:
    shop.run(RELEASE, "init")
    shop.run(RELEASE, "endpoint", "add", "typed", shop.url, "--unsigned")
    config = shop.folder / "sealpost.toml"
    config.write_text(config.read_text().replace("endpoints.erp", "endpoints.vendor"))
    shop.run(TODAY, "init")
    assert shop.sql("SELECT group_concat(name) FROM sealpost_endpoints WHERE paused_at") == "erp"
