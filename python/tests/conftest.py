"""Builds the library and the command from the checkout, and runs functions as the ranks of a group."""

import inspect
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BRAID = ROOT / "bin" / "braid"

# Ranks import this file too, and find it all done.
if "BRAID_LIBRARY" not in os.environ:
    subprocess.run([ROOT / "tools" / "build"], check=True)
    os.environ["BRAID_LIBRARY"] = str(ROOT / "bin" / "libbraid.so")
if not os.environ.get("BRAID_TEST_RANK"):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it, and so would its children
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "python"), str(ROOT / "python" / "tests")])
    os.environ["PATH"] = os.pathsep.join([str(BRAID.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    os.environ["OMP_NUM_THREADS"] = "1"
    sys.path.insert(0, str(ROOT / "python"))

_RANK = """
import importlib, os, pickle, sys
folder, module, function = sys.argv[1:]
with open(f"{folder}/args", "rb") as file:
    result = getattr(importlib.import_module(module), function)(*pickle.load(file))
with open(f"{folder}/{os.environ['BRAID_RANK']}", "wb") as file:
    pickle.dump(result, file)
"""


def run(command, timeout=240, env=None, check=True, cwd=None):
    """Returns the finished process, with both its outputs in stdout. None of its children outlives it."""
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        start_new_session=True,
    ) as process:
        try:
            out, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"{command} did not end in {timeout} s:\n{process.communicate()[0]}")
    assert not check or process.returncode == 0, f"{command} ended with {process.returncode}:\n{out}"
    return subprocess.CompletedProcess(command, process.returncode, out)


def run_ranks(folder, size, function, *args, flags=(), env=None, timeout=240):
    """Calls a test module's function in each process of "braid run", and returns their results by rank."""
    (folder / "args").write_bytes(pickle.dumps(args))
    module = Path(inspect.getfile(function)).stem
    command = [BRAID, "run", "-n", size, *flags, "--", sys.executable, "-c", _RANK, folder, module, function.__name__]
    run(command, timeout, {"BRAID_TEST_RANK": "1"} | (env or {}))
    return [pickle.loads((folder / str(rank)).read_bytes()) for rank in range(size)]


@pytest.fixture(scope="session")
def ranks(tmp_path_factory):
    """Is run_ranks, without the folder."""
    return lambda *args, **options: run_ranks(tmp_path_factory.mktemp("ranks"), *args, **options)


def shared_data(name):
    """Returns a public data set's path, or skips."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the data set {name} is not in ../shared/data")
    return path


full = pytest.mark.skipif(not os.environ.get("BRAID_FULL"), reason="it takes long; set BRAID_FULL=1")
