"""Notes where a restart reads its save, and what it loads that into. A finding's cause and line come from this."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any

from spotcheck_probe.program import is_a
from spotcheck_probe.pytorch.inventory import Inventory
from spotcheck_probe.pytorch.prints import TensorPrints

from .. import sites
from ..records import Record
from ..watch import Watch
from ..wrapping import MOST_KEYS, listen_to, members_of, standing_in_for
from .kinds import kinds_by_part, with_subclasses

READERS = [("torch.serialization", "load"), ("safetensors.torch", "load_file")]


class Loading:
    def __init__(self, torch: Any, watch: Watch, prints: TensorPrints) -> None:
        self.torch, self.watch, self.prints = torch, watch, prints
        # The first and the last so far. A dataset may read files in this way too.
        self.reads: list[Record] = []
        self.loaded: list[tuple[Record, Callable[[], Any]]] = []

    def attach(self) -> None:
        for module, function in READERS:
            listen_to(module, function, lambda _: self._in_the_restart(self._note_read))
        in_place = self._in_the_restart(lambda _: self.watch.note_load({"isInPlace": True}))
        listen_to("torch.distributed.checkpoint.state_dict_loader", "load", in_place)
        for part, kind in kinds_by_part(self.torch).items():
            listener = self._in_the_restart(functools.partial(self._note_load, part))
            for each in [kind] if part == "weights" else with_subclasses(kind):
                if type(method := vars(each).get("load_state_dict")) is FunctionType:
                    each.load_state_dict = standing_in_for(method, listener)

    def name_what_was_loaded(self, found: Inventory) -> None:
        """What has no name by now was loaded and then dropped."""
        named = [*found.optimizers.items(), *found.schedulers.items()]
        named += [(name, module) for name, model in found.models.items() for module in model.modules()]
        if self.reads and not self.watch.loads:
            self.watch.note_load(self.reads[0])
        for load, target in self.loaded:
            self.watch.note_load({**load, "name": next((name for name, each in named if each is target()), None)})
        self.loaded = []
        by_part = {"weights": found.models, "optimizer": found.optimizers, "schedule": found.schedulers}
        self.watch.objects = {name: part for part, own in by_part.items() for name in own}

    def _in_the_restart(self, note: Callable[[Any], None]) -> Callable[[Any], None]:
        return lambda told: self.watch.guarded(lambda: note(told)) if self.watch.updates == 0 else None

    def _note_read(self, result: Any) -> None:
        self.reads = [*self.reads[:1], {"site": sites.site()}]
        tensors = (each for each in members_of(result, of_each=MOST_KEYS) if is_a(each, self.torch.Tensor))
        self.watch.note_marks_read(mark for tensor in tensors for mark in self.prints.marks([tensor]))

    def _note_load(self, part: str, arguments: list[Any]) -> None:
        if self.reads:
            self.watch.note_load(self.reads[-1])
        self.loaded.append(({"part": part, "site": sites.site()}, weakref.ref(arguments[0])))
