"""Translations of older systems, one module each: `from pixfeed.compat import dataload`."""
