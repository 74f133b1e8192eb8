"""`Stats`, and the files that hold them."""
