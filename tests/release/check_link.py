"""A box of the release works with today's hub, and today's box with a hub of the release."""

import json
import re

from shop import RELEASE, TODAY, Shop, wait_until

GROUP = """
[groups.north]
send = ["price.*"]
when = "data.n > 0"
accept = ["sale.*"]
mirror = ["products"]
"""


def add_to_config(shop, text):
    with open(shop.folder / "sealpost.toml", "a") as config:
        config.write(text)


def invite(hub, binary, *terms):
    url = re.search(r"http://127\.0\.0\.1:\d+", hub.log()).group()
    return hub.run(binary, "peer", "invite", *terms, "--url", url)


def arrives(shop, source, types):
    in_order = f"SELECT type FROM sealpost_inbox WHERE source = '{source}' ORDER BY position"
    sql = f"SELECT group_concat(type, ' ') FROM ({in_order})"
    wait_until(f"{types} did not come from {source}", lambda: shop.sql(sql) == types)


def trade_with_a_quarantine(hub, hub_binary, till, till_binary, name):
    """A hub of the release refuses a head of over 4 KB, which a list of so many would be."""
    till.receiver.refused.add("slip.printed")
    for number in range(40):
        till.emit(till_binary, "slip.printed", number)
    wait_until(
        "no slip was refused", lambda: till.sql("SELECT sum(state = 'quarantined') FROM sealpost_outcomes") == 40
    )
    till.emit(till_binary, "sale.voided", 99)
    arrives(hub, name, "sale.made sale.voided")
    [peer] = json.loads(hub.run(hub_binary, "peer", "list", "--json"))
    assert peer["reported"]["quarantined"] == 40, peer


def an_old_box_joins_a_group(hub, till):
    add_to_config(hub, GROUP)
    hub.run(TODAY, "init")
    hub.sql("CREATE TABLE products AS SELECT 1 AS id, 1 AS n")
    hub.run(TODAY, "capture", "add", "products", "--columns", "id,n", "--key", "id")
    with hub.serve(TODAY):
        till.run(RELEASE, "peer", "join", invite(hub, TODAY, "--group", "north"), "--as", "hq", "--send", "sale.*")
        with till.serve(RELEASE):
            till.emit(RELEASE, "sale.made", 98)
            snapshot = "products.snapshot_started products.snapshot products.snapshot_finished"
            arrives(till, "hq", snapshot)
            hub.sql("UPDATE products SET n = 0")
            arrives(till, "hq", f"{snapshot} products.deleted")
            trade_with_a_quarantine(hub, TODAY, till, RELEASE, "north-1")
            assert "its release lists none" in hub.attempt(TODAY, "quarantine", "list", "--peer", "north-1").stderr


def a_new_box_joins_an_old_hub_by_itself(hub, till):
    hub.run(RELEASE, "init")
    with hub.serve(RELEASE):
        (till.folder / "join.code").write_text(invite(hub, RELEASE, "till-1", "--send", "price.*"))
        till.run(TODAY, "init")
        till.emit(TODAY, "sale.made", 98)
        add_to_config(till, '[hub]\njoin = "file:join.code"\nname = "hq"\nsend = ["sale.*"]\nmanaged = true\n')
        with till.serve(TODAY):
            hub.emit(RELEASE, "price.changed", 1)
            arrives(till, "hq", "price.changed")
            trade_with_a_quarantine(hub, RELEASE, till, TODAY, "till-1")


for check in [an_old_box_joins_a_group, a_new_box_joins_an_old_hub_by_itself]:
    with Shop() as hub, Shop() as till:
        check(hub, till)
