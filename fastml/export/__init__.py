"""Take a model out of Python: as text, SQL, ONNX, a table, a page, or each row's reasons."""
