"""The fast path for PNG."""
