"""Time emotone beside what people run today: python scripts/benchmark.py [CASE...] [--output DIR]"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # research/ is in the clone, and is not installed

from emotone.cli import run
from research.speed.command import benchmark

if __name__ == "__main__":
    run(benchmark)
