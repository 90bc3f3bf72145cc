import numpy as np
import pytest

from linzoo.analytic.numerics.parallel import thread_map


def test_workers_treat_floating_point_errors_as_their_caller_does():
    with np.errstate(divide="ignore"):
        assert thread_map(np.log, [0.0, 1.0]) == [-np.inf, 0.0]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        thread_map(np.log, [0.0, 1.0])
