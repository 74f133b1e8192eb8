"""Augmentations of planar images in memory. They may read, and write back unchanged, LANES values past an image."""
