import gc
import os
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from scipy.io import loadmat
from threadpoolctl import threadpool_limits

from tests.samples import ROOT

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """ONNX Runtime is not built for the newest Python, and a docstring cannot skip itself."""
    for item in items:
        if item.name == "fastml.export._onnx.export_onnx" and not find_spec("onnxruntime"):
            item.add_marker(pytest.mark.skip(reason="onnxruntime is not installed"))


def pytest_collection_finish():
    """Or the collector walks every imported library, over and over, while kernels compile."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FASTML_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set FASTML_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def emotions(data):
    files = {name: loadmat(data / "emotions" / f"{name}.mat") for name in ("clean", "noisy")}
    return {name: (arrays["x"], arrays["y"].ravel()) for name, arrays in files.items()}


@pytest.fixture(scope="session")
def cars(data):
    frame = pd.read_csv(data / "cars" / "cars.csv")
    return frame.drop(columns="MSRP"), frame["MSRP"]


@pytest.fixture(scope="session")
def adult(data):
    frame = pd.read_csv(data / "tables" / "adult-train.csv", header=None, skipinitialspace=True)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


@pytest.fixture(scope="session")
def churn(data):
    frame = pd.read_csv(data / "tables" / "telco-churn.csv", na_values=" ")
    return frame.drop(columns=["customerID", "Churn"]), frame["Churn"]


@pytest.fixture
def pyplot():
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.fixture(scope="session")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread_for_each_worker():
    """The idle threads of one worker's BLAS would spin on the other's core."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None, "blas"):
        yield
