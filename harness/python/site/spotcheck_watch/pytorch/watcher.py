"""The probe's follower, asleep between saves. Only one hook is left then, which counts the optimizer's steps."""

from __future__ import annotations

from typing import Any

from spotcheck_imports import after_import
from spotcheck_probe.plain_state import Counters, Prints
from spotcheck_probe.pytorch import parts
from spotcheck_probe.pytorch.follower import Follower
from spotcheck_probe.pytorch.inventory import Inventory
from spotcheck_probe.pytorch.steps import Steps

from ..watch import Watch
from .loading import Loading
from .shares import SharedPrints


class NoCounters(Counters):
    """A program's integers could be secrets, and one that differs is no finding without a second run."""

    def prints(self) -> Prints:
        return iter(())


class Watcher(Follower):
    def __init__(self, torch: Any, watch: Watch) -> None:
        super().__init__(torch, watch)
        self.watch, self.prints, self.counters = watch, SharedPrints(torch), NoCounters()
        self.loading = Loading(torch, watch, self.prints)
        self.hooks: list[Any] = []
        self.has_compiled = False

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
        self.wake()
        watch.on_sleep.append(self._unhook)
        watch.count_ranks = self._count_ranks
        after_import("torch._dynamo.callback", lambda module: module.on_compile_start(self._before_compiling))

    def wake(self) -> None:
        from torch.optim.optimizer import register_optimizer_step_post_hook

        if self.watch.is_awake and not self.hooks and not self.has_compiled:
            self.steps = Steps()
            self.hooks = [
                register_optimizer_step_post_hook(self.after_step),
                self.torch.nn.modules.module.register_module_forward_pre_hook(self._before_forward),
            ]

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
                self.loading.name_what_was_loaded(self._inventory_with(optimizer))
            super()._note_update(optimizer)

    def _is_whole_after(self, saved: set[str]) -> bool:
        return False

    def _count_ranks(self) -> int:
        return 1 if self._rank() is None else int(self.torch.distributed.get_world_size())

    def _before_state_dict(self, asked: Any) -> None:
        """`Saving` hears of it instead."""

    def state_at_rest(self) -> list[dict[str, Any]]:
        """What a restart must hold, whatever the program does between its save and the next update."""
        assert self.found
        learned = [each for each in self._learned_at_rest(False) if each["part"] == "optimizer" or "role" in each]
        counts = {f"{name}.last_epoch" for name in self.found.schedulers}
        return learned + [each for each in parts.numbers(self.found) if each["name"] in counts]

    def state_before_training(self) -> list[dict[str, Any]]:
        self.loading.name_what_was_loaded(found := Inventory(self.torch))
        learned = parts.Learned(found, self.prints, None, is_whole=False)
        return [*learned.weights(), *learned.optimizer_state()]
