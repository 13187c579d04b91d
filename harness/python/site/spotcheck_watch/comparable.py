"""Which of a save's fingerprints each rank of a restart can be held to."""

from __future__ import annotations

from typing import NamedTuple

from spotcheck_probe.fingerprints import Fingerprint, digest_of

from .earlier_starts import EarlierStarts, SaveId
from .matching import differing
from .records import Record


class Pair(NamedTuple):
    wanted: list[Fingerprint]
    got: list[Fingerprint]
    # Those that led to the update after the save, and those that led to the restart's first.
    batches: tuple[list[str], list[str]]
    # The generators at the first updates of the run that saved.
    early: list[list[Fingerprint]]
    # Why less than all is compared.
    limits: list[str]


def pairs_of(
    earlier: EarlierStarts, save: SaveId, restarts: dict[int, Record], is_before_update: bool
) -> dict[int, Pair]:
    """The update after a save is the same moment as a restart's first. Without one, the save's own moment must do."""
    saves, updates = earlier.of_ranks(save, "save"), earlier.of_ranks(save, "update") if is_before_update else {}
    has_update = bool(updates) and saves.keys() <= updates.keys()
    saved = updates if has_update else saves
    pairs = {}
    for rank, restart in restarts.items() if saved else ():
        own = saved.get(rank) or next(iter(saved.values()))
        pair = Pair(own["values"], restart["values"], (own["batches"], restart["batches"]), own.get("early", []), [])
        if not has_update:
            pair = _as_at_the_save(pair, own)
        if own["ranks"] != restart["ranks"]:
            pair = _resized(_shared_by_ranks(pair, "other ranks"), saved, restarts)
        elif rank not in saved:
            pair = _shared_by_ranks(pair, "another rank's save")
            if differing(pair) and _has_state_of_its_own(earlier, save, rank, saved):
                continue
        if pair.wanted:
            pairs[rank] = pair
    return pairs


def _has_state_of_its_own(earlier: EarlierStarts, save: SaveId, rank: int, saved: dict[int, Record]) -> bool:
    """Then it lacks a record because that was lost, and not because another rank saves for it."""
    saver, record = next(iter(saved.items()))
    if rank in earlier.ranks_with_files(save) or any(value.get("isSplit") for value in record["values"]):
        return True
    if not earlier.start_of(save.start, rank):
        return True
    moments = [earlier.of_ranks(each, "save") for each in earlier.saves if each.start == save.start]
    both = [(each[saver]["values"], each[rank]["values"]) for each in moments if saver in each and rank in each]
    return any(differing(Pair(*values, ([], []), [], [])) for values in both)


def _as_at_the_save(pair: Pair, save: Record) -> Pair:
    """Between a save and the next update a program sets its rate, steps its scheduler, and draws random numbers."""
    if "arrays" in save:
        pair = _by_arrays(pair, save)
    counts = {value["name"]: value["size"] for value in pair.got if value["part"] == "schedule" and value["sketch"]}
    stepped = [value for value in pair.wanted if counts.get(value["name"]) == value["size"] + 1]
    wanted = [value for value in pair.wanted if value["name"] not in save["unsettled"] and value not in stepped]
    return Pair(wanted, pair.got, ([], []), [], ["no later update"])


def _by_arrays(pair: Pair, save: Record) -> Pair:
    """At a save, JAX shows only the arrays that are written. Each that training changes must be among them."""
    written, wanted, got = set(save["arrays"]), [], []
    for value in pair.got:
        arrays = value.get("arrays", [])
        if moving := [arrays[place] for place in save["moving"].get(value["name"], []) if place < len(arrays)]:
            got.append({**value, "digest": _digest_of_all(moving)})
            wanted.append({**value, "digest": _digest_of_all([each for each in moving if each in written])})
    return pair._replace(wanted=wanted, got=got)


def _digest_of_all(digests: list[str]) -> str:
    return digest_of(" ".join(digests).encode())


def _shared_by_ranks(pair: Pair, limit: str) -> Pair:
    """Each rank has its own batches, generators and buffers."""
    shared = [each for each in pair.wanted if each["part"] not in ("random", "other") and each.get("role") != "buffers"]
    return Pair(shared, pair.got, ([], []), [], [*pair.limits, limit])


def _resized(pair: Pair, saved: dict[int, Record], restarts: dict[int, Record]) -> Pair:
    """A rate is often scaled with the number of ranks."""
    got = {value["name"]: value for value in pair.got}
    wanted, limits = [], set(pair.limits)
    for value in pair.wanted:
        other = got.get(name := value["name"])
        if value.get("role") == "rate":
            continue
        if other and (value.get("isSplit") or other.get("isSplit")):
            if (before := _sum_of_shares(name, saved)) and (now := _sum_of_shares(name, restarts)):
                wanted.append({**value, "digest": before})
                got[name] = {**other, "digest": now}
            else:
                limits.add("split otherwise")
        elif other and value.get("shapes") != other.get("shapes"):
            limits.add("split otherwise")
        else:
            wanted.append(value)
    return pair._replace(wanted=wanted, got=list(got.values()), limits=sorted(limits))


def _sum_of_shares(name: str, ranks: dict[int, Record]) -> str | None:
    own = [value for record in ranks.values() for value in record["values"] if value["name"] == name]
    needed = next(iter(ranks.values()))["ranks"] if any(value.get("isSplit") for value in own) else 1
    if 0 not in ranks or len(ranks) < needed or not all("share" in value for value in own):
        return None
    return f"{sum(int(value['share'], 16) for value in own) % 2**64:016x}"
