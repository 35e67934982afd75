"""The release's examples, unchanged, with today's library and binary, and with the clients of both."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from shop import RELEASE, SECRET, TODAY, Shop

EXAMPLES = RELEASE.parent / "source/examples"
ROOT = Path(__file__).resolve().parents[2]
BUILT = TODAY.parent / "examples"


def libraries():
    """The crates of today's build. Of one that was built a second time, for macros, the copy that sealpost links."""
    messages = map(json.loads, (TODAY.parent / "artifacts.json").read_text().splitlines())
    built = [(m["target"]["name"], m["filenames"][0]) for m in messages if m.get("target", {}).get("kind") == ["lib"]]
    ours = dict(built)["sealpost"]
    listing = subprocess.check_output(["rustc", "-Zls=root", ours], env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    linked = listing.decode().split()
    return dict(built) | {name: file for name, file in built if Path(file).stem.removeprefix("lib") in linked}


def build(name, source):
    """With rustc and the libraries of today's build, so that no dependency is built again."""
    crates = libraries()
    command = ["rustc", "--edition=2024", "--cap-lints=allow", f"--crate-name={name}", "-o", BUILT / name, source]
    command += [f"--extern={crate}={file}" for crate, file in crates.items()]
    command += [f"-Ldependency={Path(crates['serde']).parent}"]
    subprocess.run(command, env={**os.environ, "CARGO_MANIFEST_DIR": str(EXAMPLES.parent)}, check=True)


BUILT.mkdir(exist_ok=True)
for name in ["quickstart", "refund", "tills"]:
    build(name, EXAMPLES / f"{name}.rs")
build("storefront", EXAMPLES / "storefront/main.rs")

with Shop() as shop:
    shop.run(BUILT / "refund")
    shop.run(BUILT / "quickstart", shop.url)
    assert [event["type"] for event in shop.receiver.events] == ["order.created"]

for example in ["no_glue", "contracts"]:
    with Shop() as shop:
        shutil.copytree(EXAMPLES / example, shop.folder, dirs_exist_ok=True)
        urls = {"CHAT_URL": shop.url, "ACCOUNTING_URL": shop.url, "SMTP_URL": "smtp://127.0.0.1:9", "SECRET": SECRET}
        for binary in [RELEASE, TODAY]:
            ran = shop.attempt(binary, "init", **urls)
            warnings = [line for line in ran.stderr.splitlines() if "migrating shop.db from format" not in line]
            assert (ran.returncode, warnings) == (0, []), f"{example}: {ran.stderr}"

PROGRAMS = [(sys.executable, EXAMPLES / "python/shop.py"), ("node", "shop.mjs"), ("php", EXAMPLES / "php/main.php")]
for program, clients in [(program, folder / "clients") for program in PROGRAMS for folder in [EXAMPLES.parent, ROOT]]:
    with Shop() as shop, shop.serve(TODAY):
        shutil.copy(EXAMPLES / "node/shop.mjs", shop.folder)
        shutil.copytree(clients / "node", shop.folder / "node_modules/sealpost", ignore=lambda *_: ["node_modules"])
        driver = "node_modules/better-sqlite3"
        (shop.folder / driver).symlink_to(ROOT / "target/interop/drivers" / driver)
        shop.run(*program, "checkout", "4200", PYTHONPATH=clients / "python")
        payment = {"id": "pi_1", "metadata": {"order_id": "1"}}
        shop.post({"id": "m1", "type": "payment_intent.succeeded", "data": {"object": payment}})
        shop.run(*program, "consume", PYTHONPATH=clients / "python")
        shop.drain()
        assert [event["type"] for event in shop.receiver.events] == ["order.created", "order.paid"], program
