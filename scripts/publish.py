"""The same as `emotone publish`."""

from emotone.cli import run
from emotone.cli.publish import publish

if __name__ == "__main__":
    run(publish)
