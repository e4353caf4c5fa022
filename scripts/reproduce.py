"""The SETEAB paper's four tables and its Figure 2: python scripts/reproduce.py --data ROOT"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # research/ is in the clone, and is not installed

from emotone.cli import run
from research.paper.command import reproduce

if __name__ == "__main__":
    run(reproduce)
