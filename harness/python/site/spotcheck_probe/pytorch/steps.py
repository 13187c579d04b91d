"""Tells which of an optimizer's steps begin an update, and which only carry one on."""

from __future__ import annotations

from typing import Any


class Steps:
    """
    Two optimizers that step one after the other make two updates, with a forward pass between them or not.
    It holds ids alone, so that the program can free what it likes.
    """

    def __init__(self) -> None:
        self.count = 0
        self.had_forward = False
        self._unfinished: int | None = None
        self._optimizer: int | None = None
        self._stepped: set[int] = set()

    @property
    def is_unfinished(self) -> bool:
        return self._unfinished is not None

    def note_forward(self) -> None:
        self.had_forward, self._unfinished = True, None

    def carries_on(self, optimizer: Any) -> bool:
        """A wrapper steps the optimizer inside it, and ZeRO steps one optimizer once for each group of parameters."""
        self.count += 1
        if self.is_unfinished:
            return True
        self._unfinished = id(optimizer)
        groups = optimizer.param_groups
        stepped = {id(parameter) for group in groups for parameter in group["params"] if parameter.grad is not None}
        if not self.had_forward and self._optimizer == id(optimizer) and self._stepped.isdisjoint(stepped):
            self._stepped |= stepped
            return True
        # Where no forward pass is seen, as with bare tensors, nothing says that one did not come between.
        self._optimizer, self._stepped = id(optimizer) if self.had_forward else None, stepped
        return False

    def note_end(self, optimizer: Any) -> None:
        if self._unfinished == id(optimizer):
            self._unfinished = None
