"""`emotone train`, for `accelerate launch scripts/train.py RECIPE --data PATH --output RUN`."""

from emotone.cli import run
from emotone.cli.train import train

run(train)
