import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import BRAID, ROOT, run


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.skipif(not Path("/usr/share/datasets/fashion-mnist").exists(), reason="Debian's dataset-fashion-mnist is not installed")
def test_two_ranks_learn_fashion_mnist():
    out = run([BRAID, "run", "-n", 2, "--", sys.executable, ROOT / "examples/python/fashion.py", "--epochs", 2]).stdout
    accuracies = re.findall(r"epoch \d: test accuracy (\S+)", out)
    assert len(accuracies) == 2, out
    assert float(accuracies[-1]) > 0.85
