"""A tiny training program that resumes correctly. Put your own in its place."""

import json
import sys
import time
from pathlib import Path

checkpoint = Path(sys.argv[-1], "checkpoint.json")
step, weight = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, 5.0)

while step < 20:
    step, weight = step + 1, weight * 0.9
    print(f"step={step} loss={weight**2:.6f}")
    time.sleep(0.05)
    if step % 5 == 0:
        # Write to `checkpoint` itself instead, and `spotcheck verify` will show why this is a rename.
        partial = checkpoint.with_suffix(".partial")
        partial.write_text(json.dumps([step, weight]))
        partial.replace(checkpoint)
