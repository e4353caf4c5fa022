"""Fine-tune with transformers' own Trainer: python examples/fine_tune_with_trainer.py DATA OUTPUT [MODEL]

These are the steps of transformers' guide to audio classification. DATA is a folder for each label, or a
manifest. `emotone adapt` usually does better with few clips: it compares several ways to adapt, and refits
the temperature.
"""

import sys

import numpy as np
from datasets import Dataset
from transformers import (
    AutoFeatureExtractor,
    AutoModelForAudioClassification,
    Trainer,
    TrainingArguments,
    pipeline,
)

import emotone.hf
from emotone.corpora import DataSource, load_data, make_splits, waveforms

if len(sys.argv) not in (3, 4):
    sys.exit(__doc__)
data, output, checkpoint = *sys.argv[1:3], emotone.checkpoint_path(*sys.argv[3:])

splits = make_splits(load_data(DataSource(data)))  # by speaker
names = splits["train"].features["label"].names
extractor = AutoFeatureExtractor.from_pretrained(checkpoint)


def extract(batch):
    return extractor(batch["array"], sampling_rate=16_000, max_length=5 * 16_000, truncation=True)


def encode(table):
    clips = [{"array": samples, "label": table[row]["label"]} for row, samples in waveforms(table)]
    return Dataset.from_list(clips).map(extract, batched=True, batch_size=8, remove_columns="array")


def accuracy(evaluation):
    return {"accuracy": np.mean(evaluation.predictions.argmax(axis=1) == evaluation.label_ids)}


model = AutoModelForAudioClassification.from_pretrained(
    checkpoint,
    num_labels=len(names),
    id2label=dict(enumerate(names)),
    label2id={name: number for number, name in enumerate(names)},
)
model.freeze_feature_encoder()
trainer = Trainer(
    model,
    TrainingArguments(output, learning_rate=1e-4, eval_strategy="epoch", save_strategy="no"),
    train_dataset=encode(splits["train"]),
    eval_dataset=encode(splits["validation"]),
    processing_class=extractor,
    compute_metrics=accuracy,
)
trainer.train()
trainer.save_model()
print(f"Accuracy on the test speakers: {trainer.evaluate(encode(splits['test']))['eval_accuracy']:.1%}")
print(pipeline("audio-classification", model=output)(splits["test"][0], top_k=3))
