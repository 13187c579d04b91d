"""Finds the save that each rank has loaded, by what it holds, and lays the two beside each other in one record."""

from __future__ import annotations

import math
from typing import NamedTuple

from spotcheck_probe.fingerprints import Fingerprint

from .comparable import Pair, pairs_of
from .earlier_starts import EarlierStarts, SaveId, steps_counted_in
from .matching import differing, is_among
from .records import Record

MOST_RANKS_KEPT = 8


class Fit(NamedTuple):
    """The better is the larger."""

    has_weights: bool
    of_optimizer: int
    was_only_read: bool
    of_the_rest: int


def resume_of(earlier: EarlierStarts, restarts: dict[int, Record], is_before_update: bool = True) -> Record:
    best: dict[int, tuple[Fit, SaveId, Pair]] = {}
    oldest: Pair | None = None
    for save in earlier.saves:
        pairs = pairs_of(earlier, save, restarts, is_before_update)
        oldest = pairs.get(min(restarts), oldest)
        for rank, pair in pairs.items():
            fit = _fit_of(pair, earlier.beginning_of(rank), restarts[rank])
            if any(fit) and (rank not in best or fit > best[rank][0]):
                best[rank] = fit, save, pair
        if len(best) == len(restarts) and not any(differing(pair) for _, _, pair in best.values()):
            break

    ranks = []
    for rank, restart in restarts.items():
        own: Record = {"rank": rank, "loads": restart["loads"], "objects": restart["objects"]}
        # A rank that holds nothing of any save is set beside the one that another rank has loaded.
        found = best.get(rank) or next(iter(best.values()), None)
        beside = (
            pairs_of(earlier, found[1], restarts, is_before_update).get(rank) if found and rank not in best else None
        )
        if found and (laid := found[2] if rank in best else beside):
            own |= {"from": found[1]._asdict(), **laid._asdict(), "origin": _origin_of(earlier, found[1], rank, laid)}
        else:
            own |= {"isNew": _is_new(restart, oldest, earlier.beginning_of(rank)), "got": restart["values"]}
            counted, least = steps_counted_in(restart["values"]), oldest and steps_counted_in(oldest.wanted)
            own |= {"olderSave": counted} if counted and least and counted < least else {}
        ranks.append(own)
    oldest_loaded = min((save for _, save, _ in best.values()), default=SaveId(0, 0))
    saves = [summary for save in earlier.saves if save >= oldest_loaded and (summary := earlier.summary_of(save))]
    counts = {"rankCount": restarts[min(restarts)]["ranks"], "ranksSeen": len(restarts)}
    return {"ranks": _most_telling(ranks), **counts, "saves": saves, "reached": earlier.reached()}


def _most_telling(ranks: list[Record]) -> list[Record]:
    """A thousand ranks that match need not each be kept."""

    def oddness(each: Record) -> tuple[bool, ...]:
        if each["rank"] == 0 or "from" not in each:
            return True, True, True, True, each["rank"] == 0
        pair = Pair(*(each[field] for field in Pair._fields))
        has_other_batch = pair.batches[0][-1:] != pair.batches[1][-1:]
        has_other_values = not all(is_among(value, pair.got) for value in pair.wanted)
        return each["from"] != ranks[0].get("from"), bool(differing(pair)), has_other_batch, has_other_values

    return sorted(sorted(ranks, key=oddness, reverse=True)[:MOST_RANKS_KEPT], key=lambda each: each["rank"])


def _fit_of(pair: Pair, beginning: Record | None, restart: Record) -> Fit:
    """Only what has changed since the beginning says which save it is."""
    first = beginning["values"] if beginning else []
    same = [value for value in pair.wanted if is_among(value, pair.got)]
    telling = [value for value in same if not is_among(value, first)]
    trained = [value for value in pair.wanted if value.get("role") == "trained"]
    has_weights = all(value in same for value in trained) and any(value in telling for value in trained)
    if not has_weights and _is_ahead(pair):
        return Fit(False, 0, False, 0)
    of_optimizer = sum(value["part"] == "optimizer" and value["kind"] == "tensor" for value in telling)
    # A count of epochs, or a generator that is seldom drawn from, could as well be that of a save with no record.
    has_no_model_loaded = not _moments_in(pair.wanted) and "weights" in restart["objects"].values()
    has_no_model_loaded &= not any(load.get("part") == "weights" or load.get("isInPlace") for load in restart["loads"])
    read, marks = set(restart["marksRead"]), _marks_of_weights(pair.wanted) - _marks_of_weights(first)
    was_only_read = bool(marks & read) and not _marks_of_weights(restart["values"]) & read
    counts = has_weights or of_optimizer or has_no_model_loaded or _is_new(restart, pair, beginning)
    return Fit(has_weights, of_optimizer, was_only_read, len(telling) if counts else 0)


def _is_ahead(pair: Pair) -> bool:
    """An optimizer that has counted more steps is of a later save, however much else has stood still since this one."""
    saved = {value["name"]: steps_counted_in([value]) for value in pair.wanted}
    return any((steps_counted_in([value]) or 0) > (saved.get(value["name"]) or math.inf) for value in pair.got)


def _marks_of_weights(values: list[Fingerprint]) -> set[str]:
    return {mark for value in values if value.get("role") == "trained" for mark in value.get("marks", [])}


def _is_new(restart: Record, saved: Pair | None, beginning: Record | None) -> bool:
    """Whether it has no trace of any training, as opposed to holding a save of which there is no record."""
    first, values = beginning["values"] if beginning else [], restart["values"]
    if (trained := [value for value in values if value.get("role") == "trained"]) and all(
        is_among(value, first) for value in trained
    ):
        return True
    # A tensor whose numbers are all alike, as a new optimizer's are, has no mark.
    if _moments_in(values) or (saved and _moments_in(saved.wanted)):
        return not any(value["marks"] for value in _moments_in(values))
    return len(restart["loads"]) <= len(beginning["loads"] if beginning else [])


def _moments_in(values: list[Fingerprint]) -> list[Fingerprint]:
    return [each for each in values if each["part"] == "optimizer" and "marks" in each and not each.get("isScalar")]


def _origin_of(earlier: EarlierStarts, save: SaveId, rank: int, pair: Pair) -> Record:
    """The state that training began with, which shows what it changes. An unseeded job begins each start otherwise."""
    started, beginning = earlier.start_of(save.start, rank), earlier.beginning_of(rank)
    as_seeded = [each["name"] for each in (beginning or {}).get("values", []) if is_among(each, pair.got)]
    of_that_start = {
        each["name"]: each
        for each in (started or {}).get("values", [])
        if is_among(each, pair.wanted) or (each["part"] == "random" and each["name"] not in as_seeded)
    }
    first = beginning or started or {"values": [], "batches": []}
    values = {**{each["name"]: each for each in first["values"]}, **of_that_start}
    return {
        "values": [values[each["name"]] for each in pair.wanted if each["name"] in values],
        "batches": first["batches"],
    }
