"""Whatever users call audio, as 16 kHz mono blocks."""

from emotone.audio.inputs import find_audio
from emotone.audio.recording import AudioInput, Recording, read_audio, read_spans
from emotone.audio.samples import SAMPLING_RATE, Waveform
from emotone.audio.trimming import trim_silence

__all__ = [
    "SAMPLING_RATE",
    "AudioInput",
    "Recording",
    "Waveform",
    "find_audio",
    "read_audio",
    "read_spans",
    "trim_silence",
]
