"""Data sets as sequences of samples."""
