"""Keeps decoded pixels, or the bytes of a slow source, for later epochs and for the other ranks on the machine."""
