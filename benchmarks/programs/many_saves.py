"""Saves after every step, and keeps every save: many_saves.py FOLDER STEPS [lock]

With `lock` it holds a lock file while it runs, and waits for one that a killed run left behind.
"""

import json
import sys
import time
from pathlib import Path

folder, steps = Path(sys.argv[1]), int(sys.argv[2])
lock = folder / "lock"
if "lock" in sys.argv:
    while lock.exists():
        time.sleep(0.1)
    lock.touch()

saves = sorted(folder.glob("step-*.json"))
state = json.loads(saves[-1].read_text()) if saves else {"step": 0, "weight": 5.0}
for step in range(int(state["step"]) + 1, steps + 1):
    state = {"step": step, "weight": 0.99 * state["weight"]}
    print(f"step={step} loss={state['weight'] ** 2:.6f}")
    (folder / "partial").write_text(json.dumps(state))
    (folder / "partial").replace(folder / f"step-{step:04}.json")
lock.unlink(missing_ok=True)
