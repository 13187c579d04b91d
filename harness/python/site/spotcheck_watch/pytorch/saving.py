"""Tells when a PyTorch job saves: by its asking for a `state_dict`, and by the calls that write one."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable
from types import CodeType
from typing import Any

from spotcheck_probe.program import is_a
from spotcheck_probe.pytorch import saves

from .. import sites
from ..saves import Save
from ..wrapping import MOST_KEYS, holding_back, listen_to, members_of
from .kinds import kinds_by_part, with_subclasses
from .watcher import Watcher

WRITERS = [("torch.serialization", "save"), ("safetensors.torch", "save_file"), ("pickle", "dump")]


class Saving:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.watch, self.torch = watcher, watcher.watch, watcher.torch
        self.kinds = kinds_by_part(self.torch)
        # The parts that were asked for their `state_dict`, and after which step.
        self.asked: set[str] = set()
        self.asked_after = 0
        self.was_optimizer_asked = False

    def attach(self) -> None:
        saves.listeners.append(self._before_state_dict)
        saves.watch_state_dicts(with_subclasses(self.kinds["schedule"]))
        for module, function in WRITERS:
            listen_to(module, function, self._before_write)
        for function in "save", "async_save":
            listen_to("torch.distributed.checkpoint.state_dict_saver", function, self._before_distributed_write)

    def _before_state_dict(self, asked: Any) -> None:
        if self.watcher.is_compiling():
            return
        if self.watch.updates == 0:
            self.was_optimizer_asked |= is_a(asked, self.kinds["optimizer"])
        elif self.watch.is_recording:
            if self.asked_after != self.watch.steps:
                self.asked, self.asked_after = set(), self.watch.steps
            if is_a(asked, self.kinds["weights"]):
                self.asked.add("weights")
            elif self.watch.is_training_thread:
                self.watcher.guarded(lambda: self._note_asked(asked))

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
        save = self.watch.begin_save(self.watcher.state_at_rest, is_sure, is_inside)
        self.watcher.wake()
        return save

    def _before_write(self, arguments: list[Any]) -> Callable[[Any], None] | None:
        if self.watch.may_stop_a_save:
            return holding_back(arguments, lambda: self.watcher.guarded(lambda: self._check_write(arguments)))
        if not self.watch.is_recording:
            return None
        note = self._note_written if self.watch.is_training_thread else self._note_written_by_a_thread
        return lambda _: self.watcher.guarded(lambda: note(arguments))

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

        if self.watch.may_stop_a_save:
            self.watcher.guarded(lambda: self._check_before_saving(has_optimizer=True))
        is_watched = self.watch.is_recording and self.watch.is_training_thread
        return (lambda response: self.watcher.guarded(lambda: note(response))) if is_watched else None

    def _check_write(self, arguments: list[Any]) -> None:
        """Sending a tensor to another rank calls `torch.save` too, but with the bare storage."""
        objects, has_tensors = self._contents_of(arguments)
        if objects or has_tensors:
            self._check_before_saving(has_optimizer="optimizer" in objects and self.was_optimizer_asked)

    def _check_before_saving(self, has_optimizer: bool) -> None:
        """A cache that is written before the load is no reason for a check. An edit may have moved the save's line."""
        watch, has_loaded = self.watch, bool(self.watcher.loading.loaded or self.watch.loads)
        if sites.site() in watch.sites_of_saves or (has_optimizer and (has_loaded or watch.is_at_a_line_like_a_save())):
            watch.check_before_saving(self.watcher.state_before_training())

    def _contents_of(self, arguments: list[Any]) -> tuple[set[str], bool]:
        """The parts that are surely among what is written, and whether there is any tensor."""
        objects, has_tensors = set(), False
        for member in members_of(arguments, of_each=MOST_KEYS):
            has_tensors |= is_a(member, self.torch.Tensor)
            objects |= {part for part, kind in self.kinds.items() if is_a(member, kind)}
            if is_a(member, dict) and "param_groups" in member:
                objects.add("optimizer")
        return objects, has_tensors

    def _save_that_holds(self, objects: set[str]) -> Save | None:
        holds = objects | (self.asked if self.asked_after == self.watch.steps else set())
        if save := self._begin_save(is_sure=True) if holds else None:
            save.holds, save.site = save.holds | holds, sites.site()
            self.watch.saves.record_facts(save)
        return save

    def _note_written(self, arguments: list[Any]) -> None:
        """A program may write a small file itself, and leave its optimizer to a thread."""
        objects, has_tensors = self._contents_of(arguments)
        if (objects or has_tensors) and (save := self._save_that_holds(objects)) and not save.is_in_background:
            save.is_written |= "optimizer" in objects or "optimizer" not in save.holds

    def _note_written_by_a_thread(self, arguments: list[Any]) -> None:
        """The thread may be several saves behind, so the optimizer's tensors say which one this was."""
        if not (
            unwritten := [save for save in self.watch.saves.kept if not (save.is_written or save.is_in_background)]
        ):
            return
        tensors = [member for member in members_of(arguments) if is_a(member, self.torch.Tensor)]
        marks = {mark for tensor in tensors for mark in self.watcher.prints.marks([tensor])}
        for save in unwritten:
            own = {mark for value in save.values if value["part"] == "optimizer" for mark in value.get("marks", [])}
            if own and own <= marks:
                save.is_in_background = save.is_written = True
                return


def _only_reads_settings() -> bool:
    """Many programs log `optimizer.state_dict()["param_groups"][0]["lr"]` at each step."""
    caller = next(frame for frame in sites.frames() if frame.f_code.co_name not in ("state_dict", "inner", "_fn"))
    return bool(_goes_on_with(caller.f_code, caller.f_lasti) == "param_groups")


@functools.lru_cache(maxsize=256)
def _goes_on_with(code: CodeType, offset: int) -> Any:
    return next((each.argval for each in dis.get_instructions(code) if each.offset > offset), None)
