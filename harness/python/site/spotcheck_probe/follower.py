"""Writes one line just before each update: the state that it starts from, and the batches that led to it."""

from __future__ import annotations

import contextlib
import json
import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from . import parts
from .inventory import Inventory, is_a
from .prints import TensorPrints

# Past this many updates they are only counted, so that a history stays small.
MOST_FOLLOWED = 2000
MOST_BATCHES = 256


class Follower:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.prints = TensorPrints(torch, "SPOTCHECK_PROBE_TOTALS" in os.environ)
        self.file = os.environ["SPOTCHECK_PROBE_FILE"]
        # After these, only the weights and the rates are followed.
        self.updates_in_full = int(os.environ.get("SPOTCHECK_PROBE_IN_FULL", MOST_FOLLOWED))
        self.holds = os.environ.get("SPOTCHECK_PROBE_HOLDS")
        self.updates = 0
        self.has_failed = False
        self.found: Inventory | None = None
        self.counters = parts.Counters()
        self.entry: Callable[[], Any] = lambda: None
        self.batches: list[str] = []
        self.samples: list[str] = []
        self.buffers: list[dict[str, Any]] = []

    def attach(self) -> None:
        self._guarded(self._register)

    def _register(self) -> None:
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        compiler = getattr(self.torch, "compiler", None)
        self.is_compiling = getattr(compiler, "is_compiling", lambda: False)
        # A step inside a compiled function would have the probe compiled too. This form imports the compiler only when
        # it is first called, and by then the optimizer has.
        uncompiled = getattr(self.torch, "_disable_dynamo", lambda function: function)
        self.follow = uncompiled(lambda optimizer: self._guarded(lambda: self._note_update(optimizer)))
        self.torch.nn.modules.module.register_module_forward_pre_hook(self._before_forward)
        register_optimizer_step_pre_hook(self._before_step)
        warnings.filterwarnings("ignore", message=r"Using `torch\.compile\(module\)` when there are global hooks")
        self._write({"type": "probe"})

    def _before_forward(self, module: Any, arguments: tuple[Any, ...]) -> None:
        if self.is_compiling() or self.torch.jit.is_tracing():
            return
        entry = self.entry()
        if (entry is None or entry is module) and self.torch.is_grad_enabled():
            if self.batches:
                self._tell_of_window()
            self._guarded(lambda: self._note_batch(module, arguments))

    def _tell_of_window(self) -> None:
        """The tracer can send a signal at this call. Unguarded, so that what the handler raises reaches the program."""
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.close(os.open(self.file, os.O_RDONLY))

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

    def _note_batch(self, module: Any, arguments: tuple[Any, ...]) -> None:
        """The first module that is given tensors after an update takes the batches. Those that it calls do not."""
        tensors = list(self._tensors_in(arguments))
        if not tensors or len(self.batches) >= MOST_BATCHES or self.updates >= MOST_FOLLOWED:
            return
        self.entry = weakref.ref(module)
        self.batches.append(self.prints.digest(tensors))
        if self.prints.with_totals:
            self.samples += self.prints.rows(tensors)
        # Taken now, since the forward pass is what changes them.
        buffers = parts.saved_buffers_of(module)
        name = type(module).__name__
        self.buffers = [{**self.prints.of("weights", name, buffers), "role": "buffers"}] if buffers else []

    def _note_update(self, optimizer: Any) -> None:
        is_followed = self.updates < MOST_FOLLOWED
        gradients = parts.gradients(optimizer, self.prints) if is_followed else None
        # PyTorch's distributed checkpoints make such a step, to give the optimizer a state to load into.
        if gradients and not self.batches and gradients["size"] == 0:
            return
        values = [*self._state(optimizer, gradients), *self._named_buffers()] if gradients else []
        self.updates += 1
        samples = {"samples": self.samples} if self.samples else {}
        self._write({"type": "update", "step": self.updates, "values": values, "batches": self.batches, **samples})
        self.entry, self.batches, self.samples, self.buffers = lambda: None, [], [], []
        # A fault is aimed at this update, and a fast program would be far past it before it could be frozen.
        while self.holds and os.path.exists(f"{self.holds}/{self.updates}"):
            time.sleep(0.005)

    def _state(self, optimizer: Any, gradients: dict[str, Any]) -> Iterator[dict[str, Any]]:
        found = self.found = self.found or Inventory(self.torch)
        optimizers = dict(found.optimizers)
        if not any(each is optimizer for each in optimizers.values()):
            optimizers[type(optimizer).__name__] = optimizer
        yield from parts.weights(found, optimizers, self.prints)
        yield from parts.rates(optimizers)
        if self.updates < self.updates_in_full:
            yield gradients
            yield from parts.optimizer_state(optimizers, self.prints)
            yield from parts.random_states(found)
            yield from parts.numbers(found)
            yield from self.counters.prints()

    def _named_buffers(self) -> list[dict[str, Any]]:
        """What the program calls a model is not known until its first update."""
        models = self.found.models.items() if self.found else ()
        name = next((name for name, model in models if model is self.entry()), None)
        return [{**each, "name": f"{name or each['name']}.buffers"} for each in self.buffers]

    def _tensors_in(self, value: Any) -> Iterator[Any]:
        if is_a(value, self.torch.Tensor):
            yield value
        elif is_a(value, (list, tuple, dict)):
            for member in value.values() if is_a(value, dict) else value:
                yield from self._tensors_in(member)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Whatever goes wrong here, the program goes on."""
        if self.has_failed:
            return
        try:
            with self.torch.no_grad():
                work()
        except Exception as error:
            self.has_failed = True
            self._write({"type": "probe", "failure": f"{type(error).__name__}: {error}"[:300]})

    def _write(self, event: dict[str, Any]) -> None:
        line = json.dumps({**event, "rank": self._rank()}).encode() + b"\n"
        try:
            # One write to a file that is open to append, so that the ranks' lines do not mix.
            with open(self.file, "ab", buffering=0) as file:
                file.write(line)
        except OSError:
            self.has_failed = True

    def _rank(self) -> int:
        distributed = self.torch.distributed
        is_joined = distributed.is_available() and distributed.is_initialized()
        return int(distributed.get_rank() if is_joined else os.environ.get("RANK", 0))
