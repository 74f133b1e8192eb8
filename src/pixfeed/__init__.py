"""Turns stored images into normalised batches."""
