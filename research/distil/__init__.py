"""Distillation on a GPU, where the teacher is fast enough to label each newly made voice."""
