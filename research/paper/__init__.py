"""The SETEAB paper's tables and figure, for scripts/reproduce.py."""
