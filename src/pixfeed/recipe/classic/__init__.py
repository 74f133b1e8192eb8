"""Steps with the rules and distributions of MXNet's augmenters, and OpenCV's pixels. docs/classic-steps.md has them."""
