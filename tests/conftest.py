import os
from pathlib import Path

import matplotlib
import pytest
from sklearn.datasets import load_diabetes

from linzoo.analytic.numerics.parallel import serial_blas

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """The test workers fill the cores already."""
    with serial_blas():
        yield


@pytest.fixture(scope="session")
def diabetes():
    return load_diabetes(return_X_y=True)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("LINZOO_REFERENCE_DATA")
    if not folder:
        pytest.skip("LINZOO_REFERENCE_DATA does not name a folder of outside reference data")
    return Path(folder)
