"""Watches a JAX job. Between saves it only counts the calls of the functions that were seen to train."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
from spotcheck_probe.fingerprints import digest_of
from spotcheck_probe.jax import hooks, parts, prints
from spotcheck_probe.jax.calls import Call, Compiled
from spotcheck_probe.jax.follower import Follower
from spotcheck_probe.jax.hooks import Arguments, Named
from spotcheck_probe.jax.leaves import is_readable, is_traced, leaf_of
from spotcheck_probe.jax.roles import Kind, Role
from spotcheck_probe.plain_state import Prints

from . import sites
from .records import Record
from .saves import Save
from .watch import EARLY_UPDATES, Watch
from .wrapping import holding_back, listen_to, members_of, standing_in_for

PARTS = {Role.TRAINED: "weights", Role.OPTIMIZER: "optimizer"}
SAMPLES_OF_AN_ARRAY = 128

_watchers: list[Watcher] = []


def attach(_: Any, watch: Watch) -> None:
    _watchers.append(watcher := Watcher(watch))
    watch.rank_finders.append(watcher.rank)
    hooks.listeners.append(watcher)
    hooks.step_counters.append(watch)
    hooks.watch_jax()
    listen_to("pickle", "dump", watcher.before_write)
    listen_to("flax.serialization", "to_bytes", watcher.before_write)
    for module, function in ("pickle", "load"), ("flax.serialization", "from_bytes"):
        listen_to(module, function, watcher.before_read)


def attach_optax(optax: Any, _: Watch) -> None:
    hooks.watch_optax(optax)


def attach_orbax(orbax: Any, _: Watch) -> None:
    (watcher,) = _watchers
    for kind in orbax.Checkpointer, orbax.AsyncCheckpointer:
        is_in_background = kind is orbax.AsyncCheckpointer
        kind.save = standing_in_for(
            kind.save, functools.partial(watcher.before_write, is_in_background=is_in_background)
        )
    orbax.Checkpointer.restore = standing_in_for(orbax.Checkpointer.restore, watcher.before_read)


class Watcher(Follower):
    def __init__(self, watch: Watch) -> None:
        super().__init__(watch)
        self.watch = watch
        self.has_gradient = False
        # For each group of the state: its arrays' digests at the first update, and the places of those that change.
        self.first: dict[str, list[str]] = {}
        self.moving: dict[str, set[int]] = {}
        self.shapes: dict[str, Counter[tuple[int, ...]]] = {}
        # The digests of the arrays that the restart has read from files.
        self.read: set[str] = set()
        # A save may be written in several calls. These are the arrays of all since the last step.
        self.written: tuple[int, set[str], Counter[tuple[int, ...]]] = 0, set(), Counter()
        # The last save of each of Orbax's checkpointers that writes in the background.
        self.unfinished: dict[int, Save] = {}

    def before_compiled(self, compiled: Compiled, arguments: Arguments, named: Named) -> Callable[[Any], None] | None:
        watch = self.watch
        if watch.is_awake:
            return super().before_compiled(compiled, arguments, named)
        if (kind := compiled.kind) is None:
            watch.guarded(lambda: compiled.call_with(arguments, named))
            kind = compiled.kind
        if kind in (Kind.STEP, Kind.UPDATE):
            compiled.is_only_counted = True
            watch.steps += 1
            if watch.steps >= watch.due:
                watch.guarded(watch.note_progress)
        elif kind is Kind.GRADIENT:
            self.has_gradient = True
        return None

    def before_gradient(self, function: Any, numbers: Any, arguments: Arguments, named: Named) -> None:
        if self.watch.is_awake:
            super().before_gradient(function, numbers, arguments, named)
        else:
            self.has_gradient = not any(map(is_traced, jax.tree_util.tree_leaves(arguments[:1])))

    def before_optimizer(self, gradients: Any, state: Any, parameters: Any) -> None:
        """Only the first link of a chain of transformations comes straight after a gradient."""
        watch, had_gradient, self.has_gradient = self.watch, self.has_gradient, False
        if watch.is_awake:
            super().before_optimizer(gradients, state, parameters)
        elif had_gradient:
            watch.steps += 1
            if watch.steps >= watch.due:
                watch.guarded(watch.note_progress)

    def _note_update(self, call: Call) -> None:
        self.watch.steps += 1
        if not self.has_trained:
            self.watch.count_ranks = jax.process_count
            sys.addaudithook(self._on_event)
        super()._note_update(call)

    def _is_whole(self) -> bool:
        return False

    def _state(self, call: Call) -> Prints:
        groups = {name: (role, call.state(places)) for name, role, places in call.plan.groups if role in parts.ARRAYS}
        # Optax keeps a schedule's count in a state of its own, where an optimizer's stands beside its moments.
        parents = Counter(leaf.path[:-1] for leaf in call.plan.leaves)
        holders = {leaf.path[:length] for leaf in call.plan.leaves for length in range(len(leaf.path) - 1)}
        for value in super()._state(call):
            role, arrays = groups.get(value["name"], (None, []))
            value = {**value, **_notes_on(arrays)}
            if role is Role.OPTIMIZER and value.get("isScalar") and not (leaf := arrays[0].leaf).is_float:
                is_alone = len(leaf.path) > 2 and parents[leaf.path[:-1]] == 1 and leaf.path[:-1] not in holders
                value["part"] = "schedule" if is_alone else "optimizer"
            yield {**value, **self._arrays_of(value["name"], role, arrays)} if role in PARTS else value

    def _arrays_of(self, name: str, role: Role, arrays: list[prints.Held]) -> Record:
        """A restart's first record has a digest of each, to be looked for among those that a save wrote."""
        if self.watch.updates >= EARLY_UPDATES:
            return {}
        digests = list(map(_digest_of, arrays))
        first = self.first.setdefault(name, digests)
        moving = self.moving.setdefault(name, set())
        moved = {place for place, (old, new) in enumerate(zip(first, digests)) if old != new} - moving
        moving |= moved
        self.shapes.setdefault(PARTS[role], Counter()).update(arrays[place].leaf.shape for place in moved)
        is_unread = bool(self.read) and not self.read.issuperset(digests)
        return {"arrays": digests, **({"isUnread": True} if is_unread else {})} if self.watch.updates == 0 else {}

    def before_read(self, _: list[Any]) -> Callable[[Any], None] | None:
        def note(result: Any) -> None:
            if arrays := _arrays_in(result):
                self.watch.note_load({})
                self.read.update(map(_digest_of, arrays))
                self.watch.note_marks_read(mark for each in arrays for mark in prints.marks_of([each]))

        return None if self.has_trained else lambda result: self._guarded(lambda: note(result))

    def before_write(self, arguments: list[Any], is_in_background: bool = False) -> Callable[[Any], None] | None:
        if self.watch.may_stop_a_save:
            return holding_back(arguments, lambda: self._guarded(lambda: self._check_before_saving(arguments)))
        if not (self.has_trained and self.watch.is_recording and self.watch.is_training_thread):
            return None
        found: list[Save | None] = []
        self._guarded(lambda: found.append(self._begin_save(arguments)))
        if not found or not (save := found[0]):
            return None

        def note_return(_: Any) -> None:
            """Such a checkpointer waits for its last save before it begins the next."""
            written = self.unfinished.get(id(arguments[0])) if is_in_background else save
            if is_in_background:
                self.unfinished[id(arguments[0])], save.is_in_background = save, True
            if written:
                written.is_written = True

        return note_return

    def _check_before_saving(self, arguments: list[Any]) -> None:
        shapes = {
            _digest_of(each): str(each.leaf.shape) if each.leaf.is_float else "" for each in _arrays_in(arguments)
        }
        if shapes:
            self.watch.check_arrays_before_saving(shapes, self.read)

    def _begin_save(self, arguments: list[Any]) -> Save | None:
        arrays = _arrays_in(arguments)
        if self.written[0] != self.watch.steps:
            self.written = self.watch.steps, set(), Counter()
        _, digests, shapes = self.written
        shapes.update(each.leaf.shape for each in arrays)
        if not (holds := self._parts_among(shapes)) or not (save := self.watch.begin_save(list, is_sure=True)):
            return None
        digests.update(map(_digest_of, arrays))
        save.holds, save.site, save.routes = holds, sites.site(), save.routes | {sites.route()}
        moving = {name: sorted(places) for name, places in self.moving.items()}
        trained = sorted({str(shape) for own in self.shapes.values() for shape in own if shape})
        self.watch.record_save(save, {"arrays": sorted(digests), "moving": moving, "shapes": trained})
        self.watch.saves.record_facts(save)
        return save

    def _parts_among(self, shapes: Counter[tuple[int, ...]]) -> set[str]:
        """By their shapes, which costs no reading. An optimizer's are those that are left beside the weights."""
        holds: set[str] = set()
        for part in PARTS.values():
            wanted = Counter({shape: count for shape, count in self.shapes.get(part, {}).items() if shape})
            if not wanted - shapes and (wanted or holds):
                holds.add(part)
                shapes = shapes - wanted
        return holds

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Any other file that is written anew may be a save. Only the update after it shows the state."""
        if event == "open" and len(arguments) == 3 and type(mode := arguments[1]) is str and mode[:1] == "w":
            watch = self.watch
            if watch.is_recording and watch.is_training_thread and not watch.is_awake:
                watch.guarded(lambda: watch.begin_save(list, is_sure=False))


def _arrays_in(tree: Any) -> list[prints.Held]:
    return [prints.Held(leaf_of((), each), each) for each in members_of(tree, _inside) if is_readable(each)]


def _inside(value: Any) -> list[Any] | None:
    """Orbax's arguments wrap the tree that they save."""
    if type(value).__module__.startswith("orbax."):
        return [vars(value).get("item")] if hasattr(value, "__dict__") else []
    leaves = jax.tree_util.tree_leaves(value)
    return None if len(leaves) == 1 and leaves[0] is value else leaves


def _digest_of(array: prints.Held) -> str:
    """With its type, since a save in a lower precision loads as the same numbers."""
    kind = prints.name_of(array.leaf.dtype) if array.leaf.shape else ""
    return digest_of(f"{kind} {prints.digest_of([array], SAMPLES_OF_AN_ARRAY)}".encode())


def _notes_on(arrays: list[prints.Held]) -> Record:
    is_split = any(
        isinstance(value, jax.Array) and not (value.is_fully_addressable or value.is_fully_replicated)
        for _, value in arrays
    )
    is_scalar = bool(arrays) and not any(leaf.shape for leaf, _ in arrays)
    return {**({"isSplit": True} if is_split else {}), **({"isScalar": True} if is_scalar else {})}
