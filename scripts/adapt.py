"""`emotone adapt`, for `accelerate launch scripts/adapt.py MODEL --data PATH --output RUN`."""

from emotone.cli import run
from emotone.cli.adapt import adapt

run(adapt)
