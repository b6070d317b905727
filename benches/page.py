"""`python -m benches.page` writes a large report, and prints its time and size as JSON."""

import json
import time

import numpy as np

import fastml
from benches.workloads import curved_regression

if __name__ == "__main__":
    (X, y), (later, later_y) = (curved_regression(100_000, 30, seed) for seed in (0, 1))
    y, later_y = y > np.median(y), later_y > np.median(y)
    model = fastml.AdditiveClassifier().fit(X, y)
    start = time.perf_counter()
    content = fastml.export_report(model, later, later_y, training=(X, y))
    print(json.dumps({"seconds": time.perf_counter() - start, "bytes": len(content.encode())}))
