"""Text files that list images: Caffe, MXNet and Darknet lists, and CSV or TSV tables."""

from pixfeed.sources.lists.reading import OPTIONS, is_list, read_list

__all__ = ["OPTIONS", "is_list", "read_list"]
