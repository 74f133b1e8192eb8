"""A package, so that Hugging Face's `kernels`, where it is installed, does not hide these helpers."""
