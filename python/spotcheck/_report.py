"""What a sweep found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class LostState:
    #: Such as "optimizer", "random" or "data".
    part: str
    #: The program's own names for it.
    keys: tuple[str, ...]


@dataclass(frozen=True)
class SourceLine:
    #: From the working folder, if it lies in that.
    file: str
    line: int
    #: What the line does, such as "save", "load" or "overwrite".
    role: str


@dataclass(frozen=True)
class Finding:
    #: The kind and the circumstance, such as "diverged after any kill". A baseline lists these.
    id: str
    kind: str
    circumstance: str
    #: Where the kill landed, for the crash point that confirmed it.
    crash_point: str
    #: How many crash points show it.
    crash_points: int
    #: What the restart did wrong.
    evidence: str
    #: What was not restored, the root cause first. It is empty if that cannot be seen.
    state: tuple[LostState, ...]
    #: Given only where the evidence shows it.
    likely_cause: str | None
    #: The lines that it comes from, the user's own first.
    source: tuple[SourceLine, ...]
    #: What to change, step by step.
    fix: str | None
    #: A shell command that shows it again.
    replay: str
    #: Listed in the baseline, and so no reason to fail.
    accepted: bool


@dataclass(frozen=True)
class Report:
    verdict: Literal["pass", "fail", "inconclusive"]
    #: The verdict in words. A pass says what was compared, and an inconclusive sweep what to add.
    summary: str
    findings: tuple[Finding, ...] = field(repr=False)
    #: How many were judged.
    crash_points: int
    #: What was left out or not covered.
    notes: tuple[str, ...] = field(repr=False)
    #: The HTML report.
    page: Path
    #: All of it, as the command line prints it.
    text: str = field(repr=False)
    #: All of it, as `spotcheck verify --json` writes it.
    data: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        """Only a pass is true, so that `assert verify(...)` can fail."""
        return self.verdict == "pass"


def assert_survives(report: Report) -> None:
    """Fail with the findings unless the sweep passed. An inconclusive sweep fails too, and says what to add."""
    __tracebackhide__ = True
    if report.verdict != "pass":
        raise AssertionError(report.text)


def report_from(answer: dict[str, Any]) -> Report:
    data = answer["report"]
    return Report(
        verdict=data["verdict"],
        summary=data["summary"],
        findings=tuple(map(_finding_from, data["findings"])),
        crash_points=data["crashPoints"],
        notes=tuple(data["notes"]),
        page=Path(answer["page"]),
        text=answer["text"],
        data=data,
    )


def _finding_from(data: dict[str, Any]) -> Finding:
    return Finding(
        id=data["id"],
        kind=data["kind"],
        circumstance=data["circumstance"],
        crash_point=data["crashPoint"],
        crash_points=data["crashPoints"],
        evidence=data["evidence"],
        state=tuple(LostState(each["part"], tuple(each["keys"])) for each in data["state"]),
        likely_cause=data.get("likelyCause"),
        source=tuple(SourceLine(each["file"], each["line"], each["role"]) for each in data["source"]),
        fix=data.get("fix"),
        replay=data["replay"],
        accepted=data["accepted"],
    )
