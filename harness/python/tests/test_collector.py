import os
import subprocess
import sys
from pathlib import Path

SITE = str(Path(__file__).parent.parent / "site")


def printed_by(program):
    env = {**os.environ, "PYTHONPATH": SITE, "SPOTCHECK_SPARES_COLLECTOR": "1"}
    return subprocess.run(
        [sys.executable, "-B", "-c", program], env=env, text=True, capture_output=True, check=True
    ).stdout


def test_a_collection_inside_an_import_is_given_nothing_to_search():
    program = """
import gc
frozen = []
gc.callbacks.append(lambda phase, _: frozen.append(gc.get_freeze_count()))
before = gc.get_freeze_count()
import asyncio
print(max(frozen) > before + 1000, gc.get_freeze_count() <= before)"""
    assert printed_by(program) == "True True\n"


def test_nothing_that_a_handler_raises_after_the_imports_is_lost():
    program = """
import asyncio, gc, signal
gc.collect()
gc.set_threshold(1)
raised = caught = 0
def warned(*_):
    global raised
    raised += 1
    raise TimeoutError
signal.signal(signal.SIGALRM, warned)
while raised < 200:
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        while raised == caught:
            cycle = []
            cycle.append(cycle)
        break
    except TimeoutError:
        caught += 1
print(raised, caught)"""
    assert printed_by(program) == "200 200\n"
