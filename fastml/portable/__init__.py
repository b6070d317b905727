"""Take a model out of Python: as SQL, as ONNX, or as the reasons for each prediction."""
