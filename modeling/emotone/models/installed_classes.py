"""Lets the Auto classes find a saved checkpoint's classes in a program that has not imported emotone.hf.

transformers would otherwise take the model type for a new one of its own, and advise an upgrade.
"""

from pathlib import Path
from typing import Any

MODULE = "installed_emotone"
SOURCE = '''"""Gives transformers the classes of the installed emotone, as `import emotone.hf` does."""

import emotone.hf
import emotone.models


def __getattr__(name):
    return getattr(emotone.models, name)
'''


def name_installed_classes(saved: Any, folder: Any, **classes: str) -> None:
    """Give a config or an extractor its `auto_map`, and write the module that it names into `folder`."""
    if __package__ != "emotone.models":  # remote code saves its own files
        return
    saved.auto_map = {auto: f"{MODULE}.{name}" for auto, name in classes.items()}
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{MODULE}.py").write_text(SOURCE, encoding="utf-8")
