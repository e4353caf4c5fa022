"""One ONNX file from a checkpoint: waveform in, probabilities out. Importing this does not import torch."""

from pathlib import Path

from emotone.errors import needs_extra

__all__ = ["export_onnx"]


def export_onnx(checkpoint_folder: str | Path, output_file: str | Path, int8: bool = False) -> float:
    """Write the file if it agrees with torch, and return the largest difference in any output."""
    with needs_extra("torch", "Exporting"):
        from emotone.export.writing import write_onnx
    return write_onnx(Path(checkpoint_folder), Path(output_file), int8)
