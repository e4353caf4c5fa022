"""Tells the emotion in a voice."""
