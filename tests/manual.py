"""The code in the README and the manual, for tests to run."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from emotone.cli import app

ROOT = Path(__file__).parents[1]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [code for language, code in FENCED.findall(text) if language in languages]


def run_python(page):
    """Run the page's blocks one after another, and give the names that they leave."""
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)
    return names


def commands(page):
    """What follows `emotone` in each of the page's commands."""
    return re.findall(
        r"(?:^|&& )emotone (.*)", "".join(blocks(page, "", "sh", "bash", "console")), re.MULTILINE
    )


def words(command):
    return shlex.split(command, comments=True)


def run_command(command):
    result = CliRunner().invoke(app, words(command), catch_exceptions=False)
    assert result.exit_code == 0, f"emotone {command}\n{result.output}"
