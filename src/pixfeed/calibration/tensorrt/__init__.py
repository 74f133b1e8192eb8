"""TensorRT 10 and earlier: its calibrator and its tables."""
