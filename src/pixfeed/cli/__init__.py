"""The `pixfeed` command."""

from pixfeed.cli.app import main

__all__ = ["main"]
