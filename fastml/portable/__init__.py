"""Take a model out of Python: as text, SQL, ONNX or a table, or as each prediction's reasons."""
