"""Watches a PyTorch job. Between saves only one hook is left, which counts the optimizer's steps."""

from __future__ import annotations

import dis
import functools
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from spotcheck_imports import after_import
from spotcheck_probe.plain_state import Counters, Prints
from spotcheck_probe.program import is_a
from spotcheck_probe.pytorch import parts, saves
from spotcheck_probe.pytorch.follower import Follower
from spotcheck_probe.pytorch.inventory import Inventory
from spotcheck_probe.pytorch.steps import Steps

from . import sites
from .records import Record
from .saves import Save
from .shares import SharedPrints
from .watch import Watch
from .wrapping import listen_to, members_of, standing_in_for

SAVER, LOADER = (f"torch.distributed.checkpoint.state_dict_{name}" for name in ("saver", "loader"))
WRITERS = [("torch.serialization", "save"), ("safetensors.torch", "save_file"), ("pickle", "dump")]
READERS = [("torch.serialization", "load"), ("safetensors.torch", "load_file")]


def attach(torch: Any, watch: Watch) -> None:
    Watcher(torch, watch).attach()


class NoCounters(Counters):
    """A program's integers could be secrets, and one that differs is no finding without a second run."""

    def prints(self) -> Prints:
        return iter(())


class Watcher(Follower):
    def __init__(self, torch: Any, watch: Watch) -> None:
        super().__init__(torch, watch)
        self.watch, self.prints, self.counters = watch, SharedPrints(torch), NoCounters()
        schedulers = getattr(torch.optim.lr_scheduler, "LRScheduler", torch.optim.lr_scheduler._LRScheduler)
        self.kinds = {"weights": torch.nn.Module, "optimizer": torch.optim.Optimizer, "schedule": schedulers}
        self.hooks: list[Any] = []
        self.has_compiled = False
        # The parts that were asked for their `state_dict`, and after which step.
        self.asked: set[str] = set()
        self.asked_after = 0
        self.loaded: list[tuple[Record, Callable[[], Any]]] = []

    def _hook(self) -> None:
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        watch, is_compiling = self.watch, self.is_compiling
        when_due = self._when_due

        def count(optimizer: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            watch.steps += 1
            return when_due(optimizer, arguments, named) if watch.steps >= watch.due else None

        # A compiled step would be compiled anew for each count. This form is slow, so it serves only there.
        uncompiled = self.uncompiled(count)

        def before_step(optimizer: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            if is_compiling():
                return uncompiled(optimizer, arguments, named)
            watch.steps += 1
            return when_due(optimizer, arguments, named) if watch.steps >= watch.due else None

        register_optimizer_step_pre_hook(before_step)
        self._wake()
        watch.on_sleep.append(self._unhook)
        watch.count_ranks = self._count_ranks
        after_import("torch._dynamo.callback", lambda module: module.on_compile_start(self._before_compiling))
        self._watch_files()

    def _watch_files(self) -> None:
        for module, function in WRITERS:
            listen_to(module, function, self._before_write)
        for function in "save", "async_save":
            listen_to(SAVER, function, self._before_distributed_write)
        for module, function in READERS:
            listen_to(module, function, functools.partial(self._before_read, {}))
        listen_to(LOADER, "load", functools.partial(self._before_read, {"isInPlace": True}))
        for part, kind in self.kinds.items():
            for each in [kind] if part == "weights" else _with_subclasses(kind):
                if type(method := vars(each).get("load_state_dict")) is FunctionType:
                    each.load_state_dict = standing_in_for(method, functools.partial(self._before_load, part))
        saves.watch_state_dicts(_with_subclasses(self.kinds["schedule"]))

    def _wake(self) -> None:
        from torch.optim.optimizer import register_optimizer_step_post_hook

        if not self.hooks:
            self.steps = Steps()
            self.hooks = [register_optimizer_step_post_hook(self.after_step)]
            if not self.has_compiled:
                self.hooks.append(self.torch.nn.modules.module.register_module_forward_pre_hook(self._before_forward))

    def _unhook(self) -> None:
        while self.hooks:
            self.hooks.pop().remove()

    def _before_compiling(self, *_: Any) -> None:
        """Compiled code depends on which hooks there are, and would be compiled anew at each save."""
        self.has_compiled = True
        self._unhook()
        self.entry, self.batches, self.buffers = lambda: None, [], []

    def _when_due(self, optimizer: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if self.watch.is_awake:
            if self.has_compiled:
                self.steps = Steps()
            return self._before_step(optimizer, arguments, named)
        self.watch.guarded(self.watch.note_progress)
        return None

    def _step_count(self) -> int:
        return self.watch.steps

    def _note_skipped_step(self, optimizer: Any) -> None:
        self.watch.steps += 1
        if self.watch.is_awake:
            super()._note_skipped_step(optimizer)

    def _note_update(self, optimizer: Any) -> None:
        if self.watch.is_awake:
            if self.watch.updates == 0:
                self._name_what_was_loaded(self._inventory_with(optimizer))
            super()._note_update(optimizer)

    def _is_whole_after(self, saved: set[str]) -> bool:
        return False

    def _count_ranks(self) -> int:
        return 1 if self._rank() is None else int(self.torch.distributed.get_world_size())

    def _before_read(self, notes: Record, _: list[Any]) -> None:
        self.watch.guarded(lambda: self.watch.note_load(notes))

    def _before_load(self, part: str, arguments: list[Any]) -> None:
        def note() -> None:
            self.loaded.append(({"part": part, "site": sites.site()}, weakref.ref(arguments[0])))

        if self.watch.updates == 0:
            self.watch.guarded(note)

    def _name_what_was_loaded(self, found: Inventory) -> None:
        """What has no name by now was loaded and then dropped, or is a piece of a model."""
        named = [*found.optimizers.items(), *found.schedulers.items()]
        named += [(name, module) for name, model in found.models.items() for module in model.modules()]
        for load, target in self.loaded:
            self.watch.note_load({**load, "name": next((name for name, each in named if each is target()), None)})
        self.loaded = []
        by_part = {"weights": found.models, "optimizer": found.optimizers, "schedule": found.schedulers}
        self.watch.objects = {name: part for part, own in by_part.items() for name in own}

    def _before_state_dict(self, asked: Any) -> None:
        if not self.is_compiling() and self.watch.is_recording:
            if self.asked_after != self.watch.steps:
                self.asked, self.asked_after = set(), self.watch.steps
            if is_a(asked, self.kinds["weights"]):
                self.asked.add("weights")
            elif self.watch.is_training_thread:
                self._guarded(lambda: self._note_asked(asked))

    def _note_asked(self, asked: Any) -> None:
        if is_a(asked, self.kinds["schedule"]):
            self.asked.add("schedule")
        elif is_a(asked, self.kinds["optimizer"]) and not _only_reads_settings():
            self.asked.add("optimizer")
            if save := self._begin_save(is_sure=False):
                save.routes.add(sites.route())
                # What was written until now was the weights alone.
                save.is_written &= "optimizer" in save.holds
        if save := self.watch.saves.at(self.watch.steps):
            save.holds |= self.asked
            if save.recorded_facts:
                self.watch.saves.record_facts(save)

    def _begin_save(self, is_sure: bool) -> Save | None:
        """A signal's handler may save in the middle of a step, and the next update is then not the one to resume at."""
        inside = {
            self.torch.nn.modules.module.__file__: "_call_impl",
            self.torch.optim.Optimizer.step.__code__.co_filename: "wrapper",
        }
        is_inside = any(inside.get(frame.f_code.co_filename) == frame.f_code.co_name for frame in sites.frames())
        save = self.watch.begin_save(self._state_at_rest, is_sure, is_inside)
        if self.watch.is_awake and not self.has_compiled:
            self._wake()
        return save

    def _state_at_rest(self) -> list[dict[str, Any]]:
        assert self.found
        learned = self._learned_at_rest(is_whole=False)
        counts = [
            each
            for each in parts.numbers(self.found)
            if each["part"] == "schedule" and each["name"].endswith(".last_epoch")
        ]
        return [each for each in learned if each["part"] == "optimizer" or each.get("role") == "trained"] + counts

    def _before_write(self, arguments: list[Any]) -> Callable[[Any], None] | None:
        if not self._is_past_the_restart():
            return None
        note = self._note_written if self.watch.is_training_thread else self._note_written_by_a_thread
        return lambda _: self._guarded(lambda: note(arguments))

    def _before_distributed_write(self, _: list[Any]) -> Callable[[Any], None] | None:
        """It may ask for the state inside the call. In the background, it answers with a future."""

        def note(response: Any) -> None:
            future = getattr(response, "upload_completion", response)
            if not (save := self._save_that_holds(set())):
                return
            save.is_in_background = hasattr(future, "add_done_callback")
            save.is_written = not save.is_in_background
            if save.is_in_background:
                future.add_done_callback(lambda _: setattr(save, "is_written", not future.exception()))

        is_watched = self._is_past_the_restart() and self.watch.is_training_thread
        return (lambda response: self._guarded(lambda: note(response))) if is_watched else None

    def _is_past_the_restart(self) -> bool:
        def read() -> list[dict[str, Any]]:
            self._name_what_was_loaded(found := Inventory(self.torch))
            learned = parts.Learned(found, self.prints, None, is_whole=False)
            return [*learned.weights(), *learned.optimizer_state()]

        if self.watch.updates == 0:
            self._guarded(lambda: self.watch.check_before_saving(read))
        return self.watch.is_recording

    def _save_that_holds(self, objects: set[str]) -> Save | None:
        holds = objects | (self.asked if self.asked_after == self.watch.steps else set())
        if save := self._begin_save(is_sure=True) if holds else None:
            save.holds, save.site = save.holds | holds, sites.site()
            self.watch.saves.record_facts(save)
        return save

    def _note_written(self, arguments: list[Any]) -> None:
        """A program may write a small file itself, and leave its optimizer to a thread."""
        objects, has_tensors = set(), False
        for member in members_of(arguments):
            has_tensors |= is_a(member, self.torch.Tensor)
            objects |= {part for part, kind in self.kinds.items() if is_a(member, kind)}
            if is_a(member, dict) and "param_groups" in member:
                objects.add("optimizer")
        if (objects or has_tensors) and (save := self._save_that_holds(objects)) and not save.is_in_background:
            save.is_written |= "optimizer" in objects or "optimizer" not in save.holds

    def _note_written_by_a_thread(self, arguments: list[Any]) -> None:
        """The thread may be several saves behind, so the optimizer's tensors say which one this was."""
        tensors = [member for member in members_of(arguments) if is_a(member, self.torch.Tensor)]
        marks = {mark for tensor in tensors for mark in self.prints.marks([tensor])}
        for save in list(self.watch.saves.kept):
            own = {mark for value in save.values if value["part"] == "optimizer" for mark in value.get("marks", [])}
            if own and own <= marks and not (save.is_written or save.is_in_background):
                save.is_in_background = save.is_written = True
                return


def _with_subclasses(kind: type) -> list[Any]:
    children: list[type] = type.__subclasses__(kind)
    return list({kind, *(each for child in children for each in _with_subclasses(child))})


def _only_reads_settings() -> bool:
    """Many programs log `optimizer.state_dict()["param_groups"][0]["lr"]` at each step."""
    caller = next(frame for frame in sites.frames() if frame.f_code.co_name not in ("state_dict", "inner", "_fn"))
    return bool(_goes_on_with(caller.f_code, caller.f_lasti) == "param_groups")


@functools.lru_cache(maxsize=256)
def _goes_on_with(code: CodeType, offset: int) -> Any:
    return next((each.argval for each in dis.get_instructions(code) if each.offset > offset), None)
