"""The JPEGs that the baseline decoder leaves: progressive, in several scans, or CMYK."""
