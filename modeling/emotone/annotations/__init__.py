"""Tables and transcripts in, and results out. All of it runs on the base install."""
