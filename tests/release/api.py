"""Compares two public APIs, as rustdoc's JSON gives them: api.py OLD_FOLDER NEW_FOLDER.

An API becomes a set of facts that a program may rely on, and each old fact must still hold. Signatures must match
exactly, so a change that only widens one is reported too.
"""

import json
import sys
from pathlib import Path

from changelog import changed_names

# What rustdoc gives that no caller can depend on.
INCIDENTAL = {"id", "has_body", "default_unstable", "is_const"}
UNSTABLE_TRAITS = {"Freeze", "UnsafeUnpin", "StructuralPartialEq", "TrivialClone"}
# A type is dropped with its fields, so no program can tell whether it has an implementation of its own.
UNSEEN_TRAITS = {"Drop"}


class Api:
    def __init__(self, path):
        self.crate = json.loads(path.read_text())
        self.facts = set()
        self.members("sealpost", self.item(self.crate["root"])["inner"]["module"]["items"])

    def item(self, number):
        return self.crate["index"].get(str(number))

    def text(self, value):
        """A type or a signature, without the names of arguments and the private paths of types."""
        if isinstance(value, list):
            return "[" + ", ".join(map(self.text, value)) + "]"
        if not isinstance(value, dict):
            return str(value)
        if "path" in value:
            value = {**value, "path": self.name(value)}
        if "is_c_variadic" in value:
            value = {**value, "inputs": [kind for _, kind in value["inputs"]]}
        fields = (f"{key}: {self.text(part)}" for key, part in value.items() if part and key not in INCIDENTAL)
        return "{" + ", ".join(fields) + "}"

    def name(self, reference):
        known = self.crate["paths"].get(str(reference["id"]))
        return known["path"][-1] if known else reference["path"].split("::")[-1]

    def members(self, path, numbers):
        for item in filter(None, map(self.item, numbers)):
            self.add(path, item["name"], item)

    def add(self, parent, name, item):
        ((kind, inner),) = item["inner"].items()
        if kind == "use":
            target = self.item(inner["id"])
            if target and inner["is_glob"]:
                self.members(parent, target["inner"]["module"]["items"])
            elif target:
                self.add(parent, inner["name"], target)
            else:
                self.facts.add(f"{parent}::{inner['name']} is {inner['source']}")
            return
        if kind == "impl":
            self.implementation(parent, inner)
            return
        path = f"{parent}::{name}"
        self.facts.add(f"{path} is a {kind}")
        if kind == "module":
            self.members(path, inner["items"])
        elif kind == "trait":
            self.members(path, inner["items"])
            required = [m["name"] for m in map(self.item, inner["items"]) if not is_provided(m)]
            self.facts.add(f"{path} requires {sorted(required)} and {self.text(inner['bounds'])}")
            self.facts.add(f"{path} can be dyn: {inner['is_dyn_compatible']}")
        elif kind in ("struct", "enum", "variant"):
            numbers, has_private = parts(inner)
            self.members(path, numbers + inner.get("impls", []))
            self.facts.add(f"{path} has generics {self.text(inner.get('generics'))}")
            if not has_private and "non_exhaustive" not in str(item["attrs"]):
                self.facts.add(f"{path} has only {sorted(self.item(number)['name'] for number in numbers)}")
        else:
            self.facts.add(f"{path} is {self.text(inner.get('type', inner) if isinstance(inner, dict) else inner)}")

    def implementation(self, path, inner):
        if not inner["trait"]:
            self.members(path, inner["items"])
        elif self.name(inner["trait"]) in (*UNSTABLE_TRAITS, *UNSEEN_TRAITS):
            return
        elif not (inner["blanket_impl"] or inner["is_negative"]):
            self.facts.add(f"{path} implements {self.text(inner['trait'])} for {self.text(inner['for'])}")


def is_provided(member):
    return member["inner"].get("function", {}).get("has_body", False)


def parts(inner):
    """The public fields or variants, and whether there are others."""
    if "variants" in inner:
        return inner["variants"], inner["has_stripped_variants"]
    if isinstance(inner["kind"], str):
        return [], False
    (shape,) = inner["kind"].values()
    if isinstance(shape, list):
        return [number for number in shape if number is not None], None in shape
    return shape["fields"], shape["has_stripped_fields"]


def main():
    lost, named = [], tuple(f"sealpost::{name} " for name in changed_names())
    for features in ["none", "default", "all"]:
        old, new = (Api(Path(folder, features, "sealpost.json")).facts for folder in sys.argv[1:])
        assert "sealpost::Store::open is a function" in old
        print(f"features {features}: {len(old)} facts, {len(new - old)} new, {len(old - new)} lost")
        unnamed = sorted(fact for fact in old - new if not fact.startswith(named))
        lost += [f"with features {features}, no longer true: {fact}" for fact in unnamed]
    sys.exit("\n".join(lost) or None)


if __name__ == "__main__":
    main()
