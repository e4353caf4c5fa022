"""Gives transformers the classes of the installed emotone, as `import emotone.hf` does."""

import emotone.hf
import emotone.models


def __getattr__(name):
    return getattr(emotone.models, name)
