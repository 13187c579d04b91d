"""Whether fingerprints match. That is all that is checked where there is no Node to run the judge."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from spotcheck_probe.fingerprints import Fingerprint

from .options import Options
from .records import Record

if TYPE_CHECKING:
    from .comparable import Pair

LOADED = ("weights", "optimizer", "schedule")


class Verdict(NamedTuple):
    text: str
    stops: bool


def is_among(value: Fingerprint, others: list[Fingerprint]) -> bool:
    """A resume may build a tensor under another name, and work a rate out anew."""
    for other in others:
        is_named_alike = other["name"] == value["name"]
        if other["part"] == value["part"] and (is_named_alike or value["kind"] == "tensor"):
            is_close = value["kind"] == "float" and math.isclose(value["sketch"][0], other["sketch"][0], rel_tol=1e-9)
            if is_close or other["digest"] == value["digest"]:
                return True
    return False


def differing(pair: Pair) -> list[Fingerprint]:
    return _differing(pair.wanted, pair.got)


def _differing(wanted: list[Fingerprint], got: list[Fingerprint]) -> list[Fingerprint]:
    """Of the parts that a load must give back exactly."""
    names = {value["name"] for value in got}
    return [
        value
        for value in wanted
        if value["part"] == "optimizer"
        or value.get("role") == "trained"
        or (value["part"] == "schedule" and value["name"] in names)
        if not is_among(value, got)
    ]


def verdict_by_fingerprints(resume: Record, options: Options) -> Verdict:
    report = f"On a machine with Node, `spotcheck watch --records {options.records}` says more."
    paired = [each for each in resume["ranks"] if "from" in each]
    lost: dict[str, str] = {}
    for each in paired:
        for value in _differing(each["wanted"], each["got"]):
            where = f" on rank {each['rank']}" if resume["rankCount"] > 1 else ""
            if value["name"] not in options.ignore:
                lost.setdefault(value["part"], f"{value['part']}{where} ({value['name']})")
    if lost:
        named = ", ".join(lost[part] for part in LOADED if part in lost)
        return _failing(f"These do not match the save that was loaded: {named}. {report}", options)
    has_weights = any(value.get("role") == "trained" for each in paired for value in each["wanted"])
    if has_weights and len(paired) == len(resume["ranks"]) and resume["ranksSeen"] == resume["rankCount"]:
        parts = [part for part in LOADED if any(value["part"] == part for value in paired[0]["wanted"])]
        return Verdict(f"spotcheck: These match the save that was loaded: {', '.join(parts)}.", stops=False)
    if has_weights or not any(each.get("isNew") for each in resume["ranks"]):
        whose = "some of the ranks have" if has_weights else "this restart has"
        return Verdict(f"spotcheck: INCONCLUSIVE No record matches what {whose} loaded. {report}", stops=False)
    if any(save["isFinished"] and "optimizer" in save.get("holds", []) for save in resume["saves"]):
        return _failing(f"The weights and the optimizer match no save, though one was finished. {report}", options)
    return Verdict("spotcheck: Started over. No save is known to have been finished.", stops=False)


def verdict_by_arrays(
    shapes_by_digest: dict[str, str], read: set[str], saves: list[Record], options: Options
) -> Verdict:
    """What has not trained yet can rightly save only what it has loaded, or all of a save with something new."""
    known = read.union(*(save["arrays"] for save in saves))
    trained_shapes = {shape for save in saves for shape in save["shapes"]}
    strange = [shape for digest, shape in shapes_by_digest.items() if digest not in known and shape in trained_shapes]
    if not strange or options.ignore or any(shapes_by_digest.keys() >= set(save["arrays"]) for save in saves):
        return Verdict("", stops=False)
    return _failing(
        f"Before any update, this restart is about to save weights or optimizer state that it has not loaded and that"
        f" no save held, such as an array of shape {strange[0]}. Run `spotcheck verify` on a small copy to see why.",
        options,
    )


def _failing(text: str, options: Options) -> Verdict:
    if options.stop and options.baseline:
        text += " The job is not stopped, since it takes Node to read the baseline."
    elif options.stop:
        return Verdict(f"spotcheck: FAIL {text}\nspotcheck: Stopped before the first update.", stops=True)
    return Verdict(f"spotcheck: FAIL {text}", stops=False)
