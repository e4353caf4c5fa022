"""The exit status of the commands that go on without an unreadable file."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def failing_if_unreadable(reports: bool = True) -> Iterator[None]:
    """Let the work finish, and then exit with 1 if it left out a file.

    Of several processes only the first `reports`: accelerate stops them all as soon as one fails.
    """
    from emotone.corpora.notices import notify, unreadable_files

    with unreadable_files() as problems:
        yield
    if problems and reports:
        notify(
            f"Finished without the files that could not be read ({len(problems)}), such as {min(problems)}"
        )
        raise typer.Exit(1)
