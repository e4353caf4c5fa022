"""From Whisper's transcript to subtitles with emotions.

whisper call.wav --output_format json
python examples/subtitles_with_emotions.py call.wav call.json call.vtt
"""

import sys

from emotone import Recognizer
from emotone.annotations.writers import write_annotations

if len(sys.argv) != 4:
    sys.exit(__doc__)
recording, transcript, subtitles = sys.argv[1:]
prediction = Recognizer(min_score=0.5).predict(recording, spans=transcript)
for line in prediction.segments:
    print(f"{line.start:7.1f} s  {line.label:8}  {line.text}")
write_annotations([prediction], subtitles)
