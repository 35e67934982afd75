"""A program of the release has the file open when today's binary migrates it."""

import os
import pty
import select
import subprocess

from shop import RELEASE, TODAY, Shop, wait_until

EVENTS = "SELECT count(*) FROM sealpost_events"


def its_relay_stops_and_routes_nothing(shop):
    with shop.serve(RELEASE) as old:
        # After this delivery it holds the endpoint's lease.
        shop.emit(RELEASE, "order.created", 1)
        shop.drain()
        shop.run(TODAY, "init")
        shop.emit(TODAY, "order.paid", 1)
        wait_until("the release's relay did not stop", lambda: old.poll() is not None, seconds=8)
        assert old.returncode != 0 and "newer release" in shop.log(), shop.log()
    assert len(shop.receiver.events) == 1 and shop.sql("SELECT routed FROM sealpost_state") == 1
    assert "newer release" in shop.attempt(RELEASE, "serve").stderr
    with shop.serve(TODAY):
        wait_until("the event was not sent", lambda: len(shop.receiver.events) == 2, seconds=60)
    assert [event["sequence"] for event in shop.receiver.events] == [1, 2]


def its_prune_deletes_nothing(shop):
    with shop.serve(RELEASE):
        shop.emit(RELEASE, "order.created", 1)
        shop.drain()
    prune = [RELEASE, "prune", "--trust-clock"]
    wait_until("nothing is old enough", lambda: '"events":1' in shop.run(*prune, "--dry-run", "--json"))
    # At a terminal it asks first, and so waits with the file open.
    ours, theirs = pty.openpty()
    with subprocess.Popen(prune, cwd=shop.folder, stdin=theirs, stdout=theirs, stderr=theirs) as old:
        try:
            read_until(ours, b"[y/N]")
            shop.run(TODAY, "init")
            os.write(ours, b"y\n")
            read_until(ours, b"newer release")
            assert old.wait(20) != 0
        finally:
            old.kill()
    assert shop.sql(EVENTS) == 1


def read_until(terminal, text):
    said = b""
    while text not in said:
        assert select.select([terminal], [], [], 20)[0], f"expected {text}, and got {said}"
        said += os.read(terminal, 4096)


for check in [its_relay_stops_and_routes_nothing, its_prune_deletes_nothing]:
    with Shop() as shop:
        check(shop)
