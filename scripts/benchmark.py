"""Time emotone beside what people run today: python scripts/benchmark.py [CASE...] [--output DIR]"""

from benchmarks.command import benchmark

from emotone.cli import run

if __name__ == "__main__":
    run(benchmark)
