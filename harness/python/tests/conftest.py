import sys
from pathlib import Path

SOURCE = Path(__file__).parent.parent
sys.path[:0] = [str(SOURCE), str(SOURCE / "site"), str(SOURCE / "saves")]
