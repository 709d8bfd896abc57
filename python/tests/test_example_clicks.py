"""examples/python/clicks.py, on real data."""

import importlib.util
import re
import sys

import pytest
from conftest import BRAID, ROOT, full, run, shared_data

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")


# Logistic regression reaches 0.920 on adult, and 0.72 on the 800 test rows of criteo.
@pytest.mark.parametrize(("name", "suffix", "floor"), [("adult", "csv", 0.912), pytest.param("criteo", "tsv", 0.69, marks=full)])
def test_two_trainers_come_near_the_reference(name, suffix, floor):
    files = [shared_data(f"{name}/{part}.{suffix}") for part in ("train", "test")]
    out = run([BRAID, "run", "-n", 2, "--", sys.executable, ROOT / "examples/python/clicks.py", *files]).stdout
    first, second = map(float, re.findall(r"test AUC (\S+)", out))
    assert first == second
    assert floor < first < floor + 0.06
