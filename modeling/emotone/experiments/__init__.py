"""Experiments that train many models: comparisons on shared folds, and the SETEAB paper's tables."""
