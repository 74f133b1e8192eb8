"""Statistics of a data set, and the files that hold them."""
