"""Synthetic data, the torch model and its ONNX export."""
