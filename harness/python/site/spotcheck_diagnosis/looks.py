"""Looks at all of the program's values, and notes those that changed since the last look."""

from __future__ import annotations

import contextlib
import os
import pickle
import zlib
from dataclasses import dataclass
from types import FrameType
from typing import Any

from spotcheck_probe.program import is_users_object

from .notes import Notes
from .places import Place, bind, put
from .values import class_of, describe, digest_of, glance_at, is_generator, state_of
from .walk import Walk, global_generators, scope_of

# Values are kept only so that a restart can be given them, to see whether it needs them.
MOST_KEPT_BYTES, LARGEST_KEPT = 256 * 2**20, 32 * 2**20


@dataclass
class Followed:
    # It stays with a value through a change of name, as when a model is wrapped or returned.
    track: int
    glance: Any
    digest: str


class Looks:
    def __init__(self, notes: Notes, keeps_in: str | None) -> None:
        self.notes, self.keeps_in = notes, keeps_in
        self.kept_bytes = self.tracks = 0
        self.by_name: dict[str, Followed] = {}
        self.by_holder: dict[Any, Followed] = {}
        self.told: set[str] = set()
        self.first_digests: dict[str, str] = {}

    def changes(self, walk: Walk, rank: int, is_thorough: bool = False) -> list[list[Any]]:
        """Each as a track, a name, and a value's digest and class. A value that is gone has none."""
        changes: list[list[Any]] = []
        by_name, by_holder, taken = {}, {}, set()
        for place in sorted(walk.leaves, key=lambda each: each.name not in self.by_name):
            holder = _holder_of(place)
            named = self.by_name.get(place.name)
            before = named or self.by_holder.get(holder)
            before = before if before and before.track not in taken else None
            # A donated or half-built array cannot be read, and is taken to be as it was.
            now = before
            with contextlib.suppress(Exception):
                now = self._follow(place, before, rank, is_thorough)
            if now:
                taken.add(now.track)
                by_name[place.name] = by_holder[holder] = now
                if not named or named.digest != now.digest:
                    self._tell_of(place)
                    changes.append([now.track, place.name, now.digest, class_of(place.value)])
        changes += [[gone.track, name, None] for name, gone in self.by_name.items() if name not in by_name]
        self.by_name, self.by_holder = by_name, by_holder
        return changes

    def note_draws(self) -> None:
        """Which of the global generators move at all. One that does not takes no restart to be cleared."""
        for place in global_generators():
            digest = digest_of(place.value)
            if self.first_digests.setdefault(place.name, digest) != digest:
                self.notes.write("drawn", name=place.name)

    def note_aliases(self, walk: Walk, frame: FrameType) -> None:
        """What a function calls the objects that have their names further out, so that a fix can be written for it."""
        aliases = {name: name for name in frame.f_globals if name in walk.places}
        held = reversed(list(frame.f_locals.items()))
        own = frame.f_locals.get("self")
        members = list(vars(own).items()) if is_users_object(own) else []
        aliases |= {walk.names[id(value)]: f"self.{key}" for key, value in members if id(value) in walk.names}
        aliases |= {walk.names[id(value)]: key for key, value in held if id(value) in walk.names}
        scope = f"{os.path.abspath(frame.f_code.co_filename)} {scope_of(frame)}"
        fresh = {name: alias for name, alias in aliases.items() if f"alias {scope} {name}" not in self.told}
        self.told.update(f"alias {scope} {name}" for name in fresh)
        if fresh:
            self.notes.write("aliases", scope=scope, aliases=fresh)

    def _follow(self, place: Place, before: Followed | None, rank: int, is_thorough: bool) -> Followed:
        glance = glance_at(place.value)
        if before and before.glance == glance and not is_thorough:
            return before
        described = describe(place.value)
        digest = described["digest"]
        if digest not in self.told:
            self.told.add(digest)
            self.notes.write("value", **described)
        if not before or before.digest != digest:
            with contextlib.suppress(Exception):
                self._keep(place, digest, rank)
        self.tracks += not before
        return Followed(before.track if before else self.tracks, glance, digest)

    def _tell_of(self, place: Place) -> None:
        if (key := f"place {place.name} {place.kind}") not in self.told:
            self.told.add(key)
            path = [_step_of(each) for each in place.lineage() if each.name]
            self.notes.write("place", name=place.name, kind=place.kind, owner=place.owner, path=path)

    def _keep(self, place: Place, digest: str, rank: int) -> None:
        value = state_of(place.value) if is_generator(place.value) else place.value
        if not self.keeps_in or self.kept_bytes > MOST_KEPT_BYTES or getattr(value, "nbytes", 0) > LARGEST_KEPT:
            return
        value = value.detach().clone() if hasattr(value, "detach") else value
        path = [(each.name, _key_of(each), each.is_attribute) for each in place.lineage()]
        data = pickle.dumps((path, value))
        self.kept_bytes += len(data)
        with open(_file_of(self.keeps_in, place.name, digest, rank), "wb") as file:
            file.write(data)


def _step_of(place: Place) -> dict[str, Any]:
    kind = type(place.value)
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    copies_by = "_replace" if hasattr(kind, "_replace") else "replace" if is_frozen else None
    return {"name": place.name, "key": _key_of(place), "class": kind.__name__, "copiesBy": copies_by}


def _key_of(place: Place) -> str | int | None:
    return place.key if type(place.key) in (str, int) else None


def _holder_of(place: Place) -> Any:
    if not isinstance(place.holder, Place):
        return id(place.value) if is_generator(place.value) else place.name
    return id(place.holder.value), place.key if type(place.key) in (str, int) else id(place.key)


def _file_of(folder: str, name: str, digest: str, rank: int) -> str:
    return os.path.join(folder, f"{rank}-{zlib.crc32(name.encode()):08x}-{zlib.crc32(digest.encode()):08x}")


def repair(walk: Walk, folder: str, name: str, digest: str, rank: int) -> None:
    """Gives the program a value that an earlier run of it had. That run wrote the pickle, in the sweep's own folder."""
    kind = next((each.kind for each in walk.leaves if each.name == name), None)
    if kind == "iterator":
        for _ in range(int(digest)):
            next(walk.places[name].value)
        return
    with open(_file_of(folder, name, digest, rank), "rb") as file:
        path, value = pickle.load(file)
    if kind == "strays":
        raise LookupError("an optimizer cannot be given other parameters")
    if name in walk.places:
        put(walk.places[name], value)
    else:
        known = max(depth for depth, (each, _, _) in enumerate(path) if each in walk.places)
        place = walk.places[path[known][0]]
        for each, key, is_attribute in path[known + 1 :]:
            place = walk.places[each] = Place(each, None, place, key, is_attribute)
        bind(place, value)
