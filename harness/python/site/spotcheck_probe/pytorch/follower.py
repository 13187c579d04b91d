"""Writes one line just before each update: the state that it starts from, and the batches that led to it.

A save has a line too, since a kill may come before the next update.
"""

from __future__ import annotations

import functools
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..followed_saves import Saves
from ..journal import MOST_BATCHES, Journal
from ..plain_state import Counters
from ..program import is_a
from . import parts, saves
from .inventory import Inventory
from .order import saved_buffers_of
from .prints import TensorPrints
from .steps import Steps

# A new optimizer calls for a new inventory, but some programs make one at each step.
MOST_INVENTORIES = 8
CAPTURING = "the program captures a CUDA graph. No tensor may be read meanwhile, and the graph's replays cannot be seen"


def attach(torch: Any, journal: Journal) -> None:
    Follower(torch, journal).attach()


class Follower:
    def __init__(self, torch: Any, journal: Journal) -> None:
        self.torch, self.journal = torch, journal
        self.prints = TensorPrints(torch, journal.with_totals)
        self.is_busy = False
        self.found: Inventory | None = None
        self.inventories = 0
        self.steps = Steps()
        self.saves = Saves()
        self.has_evaluated = False
        # What the updates so far showed, for a save's line to agree with the next one's.
        self.trainer: tuple[int, int] | None = None
        self.trained: list[tuple[str, int]] = []
        self.last_entry: Callable[[], Any] = lambda: None
        self.accumulates = False
        self.saved_after = 0
        self.counters = Counters()
        self.entry: Callable[[], Any] = lambda: None
        self.batches: list[str] = []
        self.samples: list[str] = []
        self.buffers: list[dict[str, Any]] = []

    def attach(self) -> None:
        self.journal.rank_finders.append(self._rank)
        self.guarded(self._register)

    def _register(self) -> None:
        compiler = getattr(self.torch, "compiler", None)
        self.is_compiling = getattr(compiler, "is_compiling", lambda: False)
        # A step inside a compiled function would have the probe compiled too. This form imports the compiler only when
        # it is first called, and by then the optimizer has.
        self.uncompiled = getattr(self.torch, "_disable_dynamo", lambda function: function)
        self.follow = self.uncompiled(lambda optimizer: self.guarded(lambda: self._note_step(optimizer)))
        self.after_step = self.uncompiled(lambda optimizer, *_: self.steps.note_end(optimizer))
        self._hook()
        saves.listeners.append(self._before_state_dict)
        saves.watch_state_dicts([self.torch.nn.Module, self.torch.optim.Optimizer])
        self._watch_scalers()
        warnings.filterwarnings("ignore", message=r"Using `torch\.compile\(module\)` when there are global hooks")
        self.journal.write({"type": "probe"})

    def _hook(self) -> None:
        from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

        self.torch.nn.modules.module.register_module_forward_pre_hook(self._before_forward)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self.after_step)

    def _step_count(self) -> int:
        return self.steps.count

    def _watch_scalers(self) -> None:
        """A step that a scaler skips is an update too: it uses up its batches, and changes the scale."""
        scalers = getattr(self.torch.amp, "GradScaler", self.torch.cuda.amp.GradScaler)
        step = scalers.step

        @functools.wraps(step)
        def step_or_skip(scaler: Any, optimizer: Any, *arguments: Any, **named: Any) -> Any:
            if self.is_compiling():
                return step(scaler, optimizer, *arguments, **named)
            before = self._step_count()
            result = step(scaler, optimizer, *arguments, **named)
            if self._step_count() == before and scaler.is_enabled():
                self.guarded(lambda: self._note_skipped_step(optimizer))
            return result

        scalers.step = step_or_skip

    def _before_forward(self, module: Any, arguments: tuple[Any, ...]) -> None:
        if self.is_compiling() or self.torch.jit.is_tracing():
            return
        if not self.torch.is_grad_enabled():
            self.has_evaluated = True
            return
        self.steps.note_forward()
        entry = self.entry()
        if entry is None or entry is module:
            if self.batches:
                self.journal.tell_of_window()
            self.guarded(lambda: self._note_batch(module, arguments))
        elif self.buffers and self._shares_buffers(entry) and entry.module is module:
            self.guarded(lambda: self._note_buffers(entry))

    def _shares_buffers(self, model: Any) -> bool:
        """DDP gives every rank the first one's buffers before it calls its module, so a rank's own are no state."""
        return is_a(model, self.torch.nn.parallel.DistributedDataParallel) and bool(model.broadcast_buffers)

    def _before_step(self, optimizer: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        closure = named.get("closure") or next(filter(callable, arguments[1:]), None)
        if closure is None:
            self.follow(optimizer)
            return None
        # Lightning computes the batch's gradients inside the step.
        is_noted = False

        def followed() -> Any:
            nonlocal is_noted
            loss = closure()
            if not is_noted:
                is_noted = True
                self.follow(optimizer)
            return loss

        replaced = tuple(followed if each is closure else each for each in arguments)
        return replaced, {key: followed if each is closure else each for key, each in named.items()}

    def _before_state_dict(self, asked: Any) -> None:
        if (
            self.is_compiling()
            or self.journal.has_failed
            or not is_a(asked, (self.torch.nn.Module, self.torch.optim.Optimizer))
        ):
            return
        kind = "model" if is_a(asked, self.torch.nn.Module) else "optimizer"
        if not self.saves.is_new(kind, self.journal.updates) or (kind == "model" and not _has_parameters(asked)):
            return
        # Another thread, a forked child or a signal's handler may find the state halfway through a change.
        is_at_rest = self.trainer == _this_thread() and not self.is_busy and not self.steps.is_unfinished
        if self.saves.admit(kind, self.journal.updates) and is_at_rest and self.saved_after != self.journal.updates:
            self.saved_after = self.journal.updates
            self.guarded(self._note_saving)

    def _note_batch(self, module: Any, arguments: tuple[Any, ...]) -> None:
        """The first module that is given tensors after an update takes the batches. Those that it calls do not."""
        is_followed = self.journal.is_following or self.saves.followed
        tensors = list(self._tensors_in(arguments)) if is_followed else []
        if not tensors or len(self.batches) >= MOST_BATCHES:
            return
        self.entry = weakref.ref(module)
        self.batches.append(self.prints.digest(tensors))
        if self.prints.with_totals:
            self.samples += self.prints.rows(tensors)
        # Taken now, since the forward pass is what changes them.
        self._note_buffers(module)

    def _note_buffers(self, model: Any) -> None:
        self.buffers = self._buffers_of(model, self._is_whole_after(self.saves.followed))

    def _buffers_of(self, model: Any, is_whole: bool) -> list[dict[str, Any]]:
        if not (buffers := saved_buffers_of(model)):
            return []
        values = self.prints.of("weights", type(model).__name__, buffers, is_whole)
        return [{**values, "role": "buffers", "layout": self.prints.layout(buffers, [])}]

    def _named(self, buffers: list[dict[str, Any]], owner: Any) -> list[dict[str, Any]]:
        """What the program calls a model is not known until its first update."""
        models = self.found.models.items() if self.found else ()
        name = next((name for name, model in models if model is owner), None)
        return [{**each, "name": f"{name or each['name']}.buffers"} for each in buffers]

    def _note_step(self, optimizer: Any) -> None:
        if not self.steps.carries_on(optimizer) and not self._only_makes_state(optimizer):
            self._note_update(optimizer)

    def _note_skipped_step(self, optimizer: Any) -> None:
        # The scaler may have been given a library's wrapper.
        while "param_groups" not in vars(optimizer):
            optimizer = vars(optimizer).get("optimizer") or optimizer._optimizer
        self._note_update(optimizer)

    def _only_makes_state(self, optimizer: Any) -> bool:
        """PyTorch's distributed checkpoints step on gradients of zero, to give the optimizer a state to load into."""
        groups = optimizer.param_groups
        is_idle = not self.steps.had_forward or all(group.get("lr") == 0 for group in groups)
        if not is_idle or (optimizer.state and not self.journal.is_following):
            return False
        summed = [parameter.grad for group in groups for parameter in group["params"] if parameter.grad is not None]
        return self.prints.are_zero(summed)

    def _note_update(self, optimizer: Any) -> None:
        saved = self.saves.take()
        is_followed = self.journal.is_following or saved
        values = [*self._state(optimizer, saved), *self._named(self.buffers, self.entry())] if is_followed else []
        self.journal.write_update(values, self.batches, self.samples, self.has_evaluated)
        if is_followed:
            self.trained, self.last_entry = _trained_in(values), self.entry
        self.trainer = _this_thread()
        self.accumulates |= len(self.batches) > 1
        self.entry, self.batches, self.samples, self.buffers = lambda: None, [], [], []
        self.has_evaluated = self.steps.had_forward = False
        self.journal.wait_while_held()

    def _state(self, optimizer: Any, saved: set[str]) -> Iterator[dict[str, Any]]:
        found = self._inventory_with(optimizer)
        learned = parts.Learned(found, self.prints, optimizer, self._is_whole_after(saved))
        yield from learned.weights()
        yield from learned.rates()
        if self.journal.is_following_in_full or saved:
            yield learned.gradients()
            yield from learned.optimizer_state()
            yield from learned.settings()
            yield from parts.random_states(found)
            yield from parts.numbers(found)
            yield from self.counters.prints()

    def _is_whole_after(self, saved: set[str]) -> bool:
        return self.journal.updates == 0 or ("optimizer" in saved and not self.journal.is_only_judged)

    def _inventory_with(self, optimizer: Any) -> Inventory:
        """A restart finds an optimizer that was made in mid-run under the program's name for it, and so must this."""
        if self.found is None or (not self.found.has_seen(optimizer) and self.inventories < MOST_INVENTORIES):
            self.found = Inventory(self.torch)
            self.inventories += 1
            saves.watch_state_dicts(self.found.classes)
        return self.found

    def _learned_at_rest(self, is_whole: bool) -> list[dict[str, Any]]:
        """It leaves out what a program sets anew before each update: settings, and which parameters train."""
        assert self.found
        learned = parts.Learned(self.found, self.prints, None, is_whole)
        values = [*learned.weights(), *learned.optimizer_state()]
        # After an evaluation FSDP's model holds other parameters than its optimizer, as it does at no update.
        return values if _trained_in(values) == self.trained else []

    def _note_saving(self) -> None:
        is_whole = self.saves.is_worth_reading_whole() and not self.journal.is_only_judged
        if not (values := self._learned_at_rest(is_whole)):
            return
        # An update gives the buffers as its last batch found them.
        entry = self.last_entry()
        if entry is not None and not (self.accumulates or self.batches or self._shares_buffers(entry)):
            values += self._named(self._buffers_of(entry, is_whole), entry)
        self.journal.write({"type": "saving", "step": self.journal.updates, "values": values})

    def _tensors_in(self, value: Any) -> Iterator[Any]:
        if is_a(value, self.torch.Tensor):
            yield value
        elif is_a(value, (list, tuple, dict)):
            for member in value.values() if is_a(value, dict) else value:
                yield from self._tensors_in(member)

    def guarded(self, work: Callable[[], None]) -> None:
        self.is_busy = True
        try:
            self.journal.guarded(lambda: self._unless_capturing(work))
        finally:
            self.is_busy = False

    def _unless_capturing(self, work: Callable[[], None]) -> None:
        if self.torch.cuda.is_initialized() and self.torch.cuda.is_current_stream_capturing():
            self.journal.fail(CAPTURING)
            return
        with self.torch.no_grad():
            work()

    def _rank(self) -> int | None:
        distributed = self.torch.distributed
        return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else None


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _has_parameters(model: Any) -> bool:
    """A loss or a metric is a module too."""
    members = vars(model)
    children = [child for child in list(members.get("_modules", {}).values()) if child is not None]
    return bool(members.get("_parameters")) or any(map(_has_parameters, children))


def _trained_in(values: list[dict[str, Any]]) -> list[tuple[str, int]]:
    return [(each["name"], each["count"]) for each in values if each.get("role") == "trained"]
