"""examples/python/transformer.py, on the dictionary corpus."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BRAID, ROOT, full, run, shared_data

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    script, path = shared_data("gcide.sh"), tmp_path_factory.mktemp("gcide") / "corpus.txt"
    if not Path("/usr/share/dictd/gcide.dict.dz").exists():
        pytest.skip("it needs Debian's dict-gcide")
    with path.open("wb") as file:
        subprocess.run([script], stdout=file, check=True)
    return path


@pytest.mark.parametrize(("steps", "gain"), [(150, 0.04), pytest.param(2000, 0.5, marks=full)])
def test_two_trainers_beat_bigrams(corpus, steps, gain):
    out = run([BRAID, "run", "-n", 2, "--", sys.executable, ROOT / "examples/python/transformer.py", corpus, "--steps", steps], 600).stdout
    first, second = re.findall(r"held-out loss (\S+), against (\S+) for bigrams", out)
    assert first == second
    loss, bigrams = map(float, first)
    assert 1 < loss < bigrams - gain  # a model that saw the next letter would go below 1
