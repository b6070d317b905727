"""The door to the ONNX export, which opens without the `onnx` package."""

from fastml.data._inputs import Model
from fastml.export._description import describe, refuse_hashed_ties


def export_onnx(model: Model) -> bytes:
    """A fitted model as an ONNX file of standard operators, which computes in float64.

    A model that was fitted on an array has one input `X`, of doubles, rows × columns. One that was
    fitted on a frame has an input for each column, by name, of shape (rows,): strings for a
    category, with "" for a missing value; and doubles for the rest, with NaN for a missing value
    and dates as days since 1970. The outputs are `prediction`, and for a classifier
    `probabilities`.

    Examples
    --------
    >>> import numpy as np, onnxruntime
    >>> from fastml import TreeRegressor
    >>> model = TreeRegressor().fit({"age": [20, 30, 40]}, [1, 1, 5])
    >>> session = onnxruntime.InferenceSession(export_onnx(model))
    >>> session.run(["prediction"], {"age": np.array([52.0])})[0].tolist()
    [5.0]
    """
    from fastml.export.onnx._export import as_onnx

    refuse_hashed_ties(description := describe(model, "export_onnx"), "export_onnx")
    return as_onnx(description)
