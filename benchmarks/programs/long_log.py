"""A sound loop that logs many rows of metrics: long_log.py FOLDER ROWS [flush]"""

import json
import sys
from pathlib import Path

folder, rows = Path(sys.argv[1]), int(sys.argv[2])
save = folder / "state.json"
state = json.loads(save.read_text()) if save.exists() else {"step": 0, "weight": 5.0}
with open(folder / "metrics.csv", "a", buffering=1 if "flush" in sys.argv else -1) as log:
    if log.tell() == 0:
        log.write("step,loss\n")
    for step in range(int(state["step"]) + 1, rows + 1):
        state = {"step": step, "weight": state["weight"] * (1 - 1 / rows)}
        log.write(f"{step},{state['weight'] ** 2:.6f}\n")
        if step % (rows // 12) == 0:
            print(f"step={step} loss={state['weight'] ** 2:.6f}")
        if step % (rows // 4) == 0:
            log.flush()
            (folder / "partial").write_text(json.dumps(state))
            (folder / "partial").replace(save)
