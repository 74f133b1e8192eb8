"""Decodes a whole data set, and reports what it holds."""
