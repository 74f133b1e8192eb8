"""`fit_stats`: measures a data set, and keeps the result."""
