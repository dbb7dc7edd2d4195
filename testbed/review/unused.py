"""What has changed in manifests that no stack shows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from testbed.core import objects
from testbed.core.data import Data, dig
from testbed.review import changes
from testbed.review.changes import Change, is_object
from testbed.review.fields import Field


def _keyed(files: Data) -> dict[tuple[str, str], Any]:
    found: dict[tuple[str, str], Any] = {}
    for path, content in files.items():
        for thing in content["shown"]:
            key = objects.key(_named(thing)) if is_object(thing) else path
            while (path, key) in found:
                key += "'"
            found[path, key] = thing
    return found


def _named(item: Data) -> Data:
    return objects.make(
        item["apiVersion"], item["kind"], item["metadata"]["name"], str(dig(item, "metadata.namespace", ""))
    )


def compare(before: Data, after: Data) -> Iterator[Change]:
    """An object that moves to another file is still the same one."""
    old, new = _keyed(before), _keyed(after)
    gone = [place for place in old if place not in new]
    for path, key in [place for place in new if place not in old]:
        if moved := next((place for place in gone if place[1] == key), None):
            gone.remove(moved)
            old[path, key] = old.pop(moved)
            if old[path, key] == new[path, key]:
                yield Change(
                    objects.title(_named(new[path, key])), "changed", [Field("(file)", moved[0], path)], file=path
                )
    for place in old | new:
        was, now = old.get(place), new.get(place)
        thing = new[place] if place in new else old[place]
        title = objects.title(_named(thing)) if is_object(thing) else Path(place[0]).name
        if was is None or now is None:
            change = changes.added(title, now) if was is None else changes.removed(title, was)
            change.breaking = []  # another file may still hold it
        else:
            change = Change(title, "changed", changes.differences(was, now))
            change.breaking, change.risks = changes.breaks(was, now)
        change.file = place[0]
        yield from [change] if change.fields or change.action != "changed" else []
    for path in before | after:
        is_told = (path in before) != (path in after) and (before | after)[path]["shown"]
        if not is_told and dig(before.get(path), "rest") != dig(after.get(path), "rest"):
            yield Change(Path(path).name, "unread", file=path)
