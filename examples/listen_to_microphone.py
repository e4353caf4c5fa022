"""Follow the emotion at a microphone until Ctrl-C. Needs `pip install sounddevice`.

python examples/listen_to_microphone.py
"""

import contextlib

import sounddevice

from emotone import Recognizer


def show(segments):
    """A final segment gets a line of its own; a provisional one is overwritten."""
    for segment in segments:
        line = f"{segment.start:7.1f} to {segment.end:7.1f} s  {segment.label:12} {segment.score:.2f}"
        print(line, end="\n" if segment.final else "\r", flush=True)


recognizer = Recognizer()
with sounddevice.InputStream(channels=1) as microphone:
    stream = recognizer.stream(sampling_rate=microphone.samplerate)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            chunk, _ = microphone.read(2048)
            show(stream.feed(chunk))
show(stream.flush())
