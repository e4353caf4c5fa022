"""The emotion in one recording, with the base install.

python examples/predict_clip.py examples/speech.wav
"""

import sys

from emotone import Recognizer

prediction = Recognizer().predict(sys.argv[1])
print(f"{prediction.label} ({prediction.score:.2f})")
