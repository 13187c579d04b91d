"""Stands in for sbatch where a job or a launcher calls it. Nothing is started: the sweep hears what was submitted."""

from __future__ import annotations

import os
import signal
import time

from batch_script import read_submission
from cluster import note, read_record, write_record
from job import FIRST_ID
from processes import as_shell_code, reap, start

# A launcher may go on to wait for its job, and may first write a file under the job's id.
SECONDS_AFTER_SUBMITTING = 2
OF_THE_SHELL = "_", "PWD", "OLDPWD", "SHLVL"


def sbatch(words: list[str]) -> int:
    submission = read_submission(words)
    job, is_first = read_record("job"), not read_record("submitted")
    whole = [*submission.flags, *filter(None, [submission.path]), *submission.arguments]
    if not job and is_first:
        # The sweep runs this one as the job.
        write_record(
            "submitted", {"words": whole, "text": submission.text, "cwd": os.getcwd(), "env": dict(os.environ)}
        )
    elif job and job["script"] and submission.text == job["text"]:
        changed = {name: value for name, value in os.environ.items() if job["env"].get(name) != value}
        env = {name: value for name, value in changed.items() if name not in OF_THE_SHELL and "SLURM" not in name}
        note(
            "submitted itself",
            words=[*submission.flags, job["script"], *submission.arguments],
            cwd=os.getcwd(),
            env=env,
        )
    else:
        note("submitted another", script=submission.path)
    number = job["id"] + 1 if job else FIRST_ID + (not is_first)
    print(number if "parsable" in submission.values() else f"Submitted batch job {number}", flush=True)
    if not job and "wait" in submission.values():
        signal.pause()
    return 0


def launcher(words: list[str]) -> int:
    """Runs a command until it has submitted a job."""
    child = start(words, dict(os.environ))
    ends_at = float("inf")
    while child not in (ended := reap()) and time.monotonic() < ends_at:
        time.sleep(0.02)
        if read_record("submitted"):
            ends_at = min(ends_at, time.monotonic() + SECONDS_AFTER_SUBMITTING)
    return as_shell_code(ended.get(child, 0))
