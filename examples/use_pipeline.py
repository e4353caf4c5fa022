"""The same answer through transformers. Needs emotone[torch].

python examples/use_pipeline.py examples/speech.wav
"""

import sys

from transformers import pipeline

import emotone.hf

if len(sys.argv) != 2:
    sys.exit(__doc__)
classify = pipeline("audio-classification", model=emotone.checkpoint_path("compact"))
for entry in classify(sys.argv[1], top_k=3):
    print(f"{entry['label']} ({entry['score']:.2f})")
