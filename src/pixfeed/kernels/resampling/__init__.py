"""Resizing, flipping, padding and normalising, in one pass over planar rows."""
