"""The robustness benchmark: unseen corpora, ordinary speech, poor channels and sounds with no voice."""
