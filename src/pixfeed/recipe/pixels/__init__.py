"""What steps do to one image's (h, w, c) pixels through `Plan.edit`. Nothing here draws a random number."""
