"""The augmentations of current training recipes. docs/augmentations.md has them."""
