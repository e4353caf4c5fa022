"""Fetching only the layers of a backbone that the hybrid runs, which for w2v-BERT are a fifth of it."""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import (
    cached_assets_path,
    constants,
    file_exists,
    get_session,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from tqdm import tqdm  # the Hub client's is switched off along with the bars of transformers
from transformers.utils import SAFE_WEIGHTS_NAME

LAYER = re.compile(r"encoder\.layers\.(\d+)\.")
TIMEOUT_SECONDS = 120


def first_layers(name: str, commit: str, depth: int) -> str:
    """What to load a Hub model's encoder from: a folder with that many layers, or else the name itself."""
    folder = cached_assets_path("emotone", name, f"{commit}-{depth}")
    if (weights := folder / SAFE_WEIGHTS_NAME).exists():
        return str(folder)
    is_cached = isinstance(try_to_load_from_cache(name, SAFE_WEIGHTS_NAME, revision=commit), str)
    if is_cached or constants.HF_HUB_OFFLINE or not file_exists(name, SAFE_WEIGHTS_NAME, revision=commit):
        return name
    with FileLock(folder / ".lock"):
        if not weights.exists():
            _download(name, hf_hub_url(name, SAFE_WEIGHTS_NAME, revision=commit), depth, weights)
    return str(folder)


def _download(name: str, url: str, depth: int, weights: Path) -> None:
    """A safetensors file is the length of its header, the header, and the tensors end to end."""
    start = 8 + int.from_bytes(b"".join(_read(url, 0, 8)), "little")
    header, stretches = _selection(json.loads(b"".join(_read(url, 8, start))), depth)
    total, draft = sum(last - first for first, last in stretches), weights.with_suffix(".incomplete")
    if not draft.exists() or draft.stat().st_size < len(header):
        draft.write_bytes(header)
    done = draft.stat().st_size - len(header)
    if shutil.disk_usage(draft).free < total - done:
        raise OSError(
            f"{draft.parent} has no room for {(total - done) / 1e6:,.0f} MB. Set HF_HOME to a larger disk."
        )
    print(
        f"Downloading {(total - done) / 1e6:,.0f} MB of {name}, its first {depth} layers, to {draft.parent}. "
        "This is done once. If it is interrupted, it goes on from there.",
        file=sys.stderr,
    )
    with (
        draft.open("ab") as file,
        tqdm(total=total, initial=done, unit="B", unit_scale=True, disable=None) as bar,
    ):
        for first, last in stretches:
            skipped = min(done, last - first)
            done -= skipped
            for chunk in _read(url, start + first + skipped, start + last):
                bar.update(file.write(chunk))
    draft.replace(weights)


def _selection(tensors: dict[str, Any], depth: int) -> tuple[bytes, list[list[int]]]:
    """The new file's header, and the stretches of the old one's data that follow it."""
    kept: dict[str, Any] = {"__metadata__": tensors.pop("__metadata__", {"format": "pt"})}
    stretches: list[list[int]] = []
    size = 0
    for key, tensor in sorted(tensors.items(), key=lambda item: item[1]["data_offsets"]):
        if (
            "decoder." in key
            or key == "proj_out.weight"
            or ((layer := LAYER.search(key)) and int(layer[1]) >= depth)
        ):
            continue
        first, last = tensor["data_offsets"]
        kept[key] = tensor | {"data_offsets": [size, size := size + last - first]}
        if stretches and stretches[-1][1] == first:
            stretches[-1][1] = last
        else:
            stretches.append([first, last])
    header = json.dumps(kept).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header, stretches


def _read(url: str, first: int, last: int) -> Iterator[bytes]:
    if first == last:
        return
    headers = build_hf_headers() | {"Range": f"bytes={first}-{last - 1}", "Accept-Encoding": "identity"}
    with get_session().stream(
        "GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
    ) as reply:
        hf_raise_for_status(reply)
        if reply.status_code != 206:
            raise OSError(
                f"{url} cannot be read in parts. Fetch all of it with `hf download`, and try again."
            )
        yield from reply.iter_bytes()
