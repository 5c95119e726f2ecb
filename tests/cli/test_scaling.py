import numpy as np
import pytest

from simbench import PluginError
from simbench.tools.benchmarks.process import cost_of


def test_a_cost_is_the_childs_own_and_a_failure_has_none(tmp_path):
    ballast = np.ones(300 * 2**20, np.uint8)
    cost = cost_of("100", folder=tmp_path, code="import sys; b'x' * int(sys.argv[1]) * 2**20")
    assert 100 < cost.peak_mb < 150 < ballast.size / 2**20
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        cost_of(folder=tmp_path, code="1 / 0")
    with pytest.raises(PluginError, match="No such command"):
        cost_of("nothing", folder=tmp_path)
