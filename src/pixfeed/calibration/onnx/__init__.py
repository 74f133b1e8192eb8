"""Quantising ONNX models with ONNX Runtime, and checking the result."""
