"""Notes where a restart reads its save, and what it loads that into. A finding's cause and line come from this."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any

from spotcheck_probe.pytorch.inventory import Inventory

from .. import sites
from ..records import Record
from ..watch import Watch
from ..wrapping import listen_to, standing_in_for
from .kinds import kinds_by_part, with_subclasses

READERS = [("torch.serialization", "load"), ("safetensors.torch", "load_file")]


class Loading:
    def __init__(self, torch: Any, watch: Watch) -> None:
        self.torch, self.watch = torch, watch
        # The first and the last so far. A dataset may read files in this way too.
        self.reads: list[Record] = []
        self.loaded: list[tuple[Record, Callable[[], Any]]] = []

    def attach(self) -> None:
        for module, function in READERS:
            listen_to(module, function, self._in_the_restart(self._note_read))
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

    def _in_the_restart(self, note: Callable[[list[Any]], None]) -> Callable[[list[Any]], None]:
        return lambda arguments: self.watch.guarded(lambda: note(arguments)) if self.watch.updates == 0 else None

    def _note_read(self, _: list[Any]) -> None:
        self.reads = [*self.reads[:1], {"site": sites.site()}]

    def _note_load(self, part: str, arguments: list[Any]) -> None:
        if self.reads:
            self.watch.note_load(self.reads[-1])
        self.loaded.append(({"part": part, "site": sites.site()}, weakref.ref(arguments[0])))
