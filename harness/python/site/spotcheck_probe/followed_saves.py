"""Chooses the saves after which an update is followed in full, and digested whole."""

from __future__ import annotations

# So many saves are followed, and one more for each so many updates, so that a history stays small.
SAVES_AT_FIRST = {"model": 100, "optimizer": 500}
UPDATES_FOR_A_SAVE = 50
# A model that is asked after more updates in a row is being averaged.
MOST_IN_A_ROW = 3
MOST_READ_IN_VAIN = 8


class Saves:
    """A sign of kind `optimizer` is surely a save, and one of kind `model` may be. Each counts once between updates."""

    def __init__(self) -> None:
        self.followed: set[str] = set()
        self._asked_after = {"model": 0, "optimizer": 0}
        self._counts = {"model": 0, "optimizer": 0}
        self._in_a_row = 0
        self._read_in_vain = 0

    def is_new(self, kind: str, updates: int) -> bool:
        return self._asked_after[kind] != updates

    def admit(self, kind: str, updates: int) -> bool:
        if kind == "model":
            self._in_a_row = self._in_a_row + 1 if self._asked_after[kind] == updates - 1 else 1
        self._asked_after[kind] = updates
        is_average = kind == "model" and self._in_a_row > MOST_IN_A_ROW
        if is_average or self._counts[kind] >= SAVES_AT_FIRST[kind] + updates // UPDATES_FOR_A_SAVE:
            return False
        self._counts[kind] += 1
        self.followed.add(kind)
        return True

    def is_worth_reading_whole(self) -> bool:
        """A save asks for the model first, when it cannot yet be known whether the optimizer will follow."""
        return "optimizer" in self.followed or self._read_in_vain < MOST_READ_IN_VAIN

    def take(self) -> set[str]:
        """What was followed since the last update."""
        followed, self.followed = self.followed, set()
        self._read_in_vain += followed == {"model"}
        return followed
