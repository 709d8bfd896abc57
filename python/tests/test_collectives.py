"""Collectives on arrays."""

import gc
import json
import os
import shutil
import sys
import weakref

import numpy as np
import pytest
from conftest import run
from numpy.testing import assert_array_equal

import braid
from braid import _arrays, errors


def check_reductions(r):
    for name in sorted(set(_arrays.TYPES) - {"bfloat16"}):
        values = np.full((2, 3), r + 1, name)
        total = braid.allreduce(values, braid.Sum)
        assert (total.dtype, total.tolist(), values[0, 0]) == (values.dtype, [[6] * 3] * 2, r + 1)
    for op, want in {braid.Average: 2, braid.Min: 1, braid.Max: 3, braid.Product: 6}.items():
        assert braid.allreduce(np.float32(r + 1), op) == want
    assert_array_equal(braid.allreduce(np.eye(3)[r], braid.Adasum), [1, 1, 1])
    large = np.full(1 << 20, r, np.float32)
    assert braid.allreduce_(large, braid.Sum, prescale_factor=2, postscale_factor=0.25) is large
    assert (large == 1.5).all()
    assert (braid.push_pull(large, name="p", priority=1, version=3, compression="bf16") == 1.5).all()
    raw = bytearray([r, 1])
    braid.push_pull_(raw, braid.Sum)
    assert raw == b"\3\3"
    assert [part.tolist() for part in braid.allreduce([np.ones(1), np.ones((2, 2)).T, np.ones(0)], braid.Sum)] == [[3], [[3, 3]] * 2, []]
    assert_array_equal(braid.reducescatter(np.arange(8.0).reshape(4, 2)), [[[0, 1], [2, 3]], [[4, 5]], [[6, 7]]][r])


def check_exchanges(r):
    assert_array_equal(braid.allgather(np.full((r, 2), r)), [[1, 1], [2, 2], [2, 2]])
    assert braid.allgather(np.bool_(r)).tolist() == [False, True, True]
    assert braid.allgather(np.zeros((r, 0))).shape == (3, 0)
    assert [part.tolist() for part in braid.allgather([np.array([r]), np.array([-r])])] == [[0, 1, 2], [0, -1, -2]]
    got, rows = braid.alltoall(np.full(3, r), [0, 1, 2])
    assert (got.tolist(), rows.tolist()) == (np.repeat([0, 1, 2], r).tolist(), [r] * 3)
    assert braid.broadcast(np.array([r]), 2) == 2
    assert braid.broadcast_object({"from": r}, 1) == {"from": 1}
    assert braid.allgather_object("x" * r) == ["", "x", "xx"]


def check_handles(r):
    # The arrays have no other owner, and the ranks call in different orders.
    handles = {i: braid.allreduce_async_(np.full(50_000, i), braid.Sum, name=str(i)) for i in np.roll(range(20), r)}
    gc.collect()
    assert all((braid.synchronize(handles[i]) == 3 * i).all() and braid.poll(handles[i]) for i in range(20))
    if r == 0:
        late = braid.allreduce_async(np.ones(1), name="late")
        with pytest.raises(TimeoutError, match="missing ranks 1, 2"):
            late.wait(timeout=0.01)
    braid.barrier()
    late = late if r == 0 else braid.allreduce_async(np.ones(1), name="late")
    while not late.poll():
        pass
    assert late.wait() == late.wait() == 1
    dropped = []
    for _ in range(100):
        dropped.append(weakref.ref(array := np.ones(1)))
        braid.broadcast_async_(array, 0)
        braid.barrier()
    assert sum(array() is not None for array in dropped) < 20


def check_errors(r):
    with pytest.raises(braid.HorovodInternalError, match=r'"w".*rank 0 passed .*\[2 3\].*\[3 2\]'):
        braid.allreduce(np.ones((3, 2) if r else (2, 3)), name="w")
    for call, kind, words in [
        (lambda: braid.allreduce_(b"ab", name="g"), ValueError, "'g' is read-only"),
        (lambda: braid.allreduce_(np.float32(1)), ValueError, "read-only"),
        (lambda: braid.allreduce(np.array(["a"])), TypeError, "dtype <U1"),
        (lambda: braid.allreduce(np.ones(1, bool)), TypeError, "dtype bool"),
        (lambda: braid.allreduce([np.ones(1), np.ones(1, int)]), TypeError, "float64.*int64"),
        (lambda: braid.allreduce(np.ones(1), "sum"), TypeError, "want Sum"),
        (lambda: braid.allreduce(np.ones(1), prescale_factor=0), ValueError, "scale of 0"),
        (lambda: braid.broadcast(np.ones(1), 3), ValueError, "root 3"),
        (lambda: braid.broadcast(np.ones(1), 2**64), ValueError, "root is 18446744073709551616"),
        (lambda: braid.allreduce(np.ma.array([1], mask=[1])), TypeError, "masked"),
        (lambda: braid.allreduce(np.ones(1), average=False), TypeError, "average is not an option; want op, or one of name"),
        (lambda: braid.alltoall(np.ones(3), [3]), ValueError, "each of 3 ranks"),
        (lambda: braid.barrier(braid.ProcessSet([0])), ValueError, "add_process_set"),
        (lambda: braid.add_process_set([0, 3]), ValueError, "from 0 to 2"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def check_sets(r, ends):
    assert (ends.size(), ends.rank(), ends.included()) == (2, [0, -1, 1][r], r != 1)
    if ends.included():
        assert braid.broadcast(np.array(r), 2, process_set=ends) == 2
    else:
        with pytest.raises(errors.ExcludedError):
            braid.barrier(ends)
    assert braid.remove_process_set(ends)
    assert ends.size() is None


def everything(trace):
    with pytest.raises(ValueError, match="call init"):
        braid.rank()
    ends = braid.ProcessSet([2, 0])
    braid.init(process_sets=[ends])
    r = braid.rank()
    assert (braid.size(), braid.local_rank(), braid.cross_size(), braid.is_homogeneous()) == (3, r, 1, True)
    check_reductions(r)
    braid.start_timeline(trace)
    check_exchanges(r)
    braid.stop_timeline()
    check_handles(r)
    check_errors(r)
    check_sets(r, ends)
    if r == 1:
        assert braid.allreduce(np.array(3.0)) == 1
    assert braid.join() == 1
    braid.suspend()
    if r < 2:
        braid.resume(2, 0, 1 - r)
        assert braid.allgather_object(r) == [1, 0]
    braid.shutdown()
    assert not braid.is_initialized()
    return r


def test_three_ranks(ranks, tmp_path):
    assert ranks(3, everything, tmp_path / "trace.json") == [0, 1, 2]
    assert "Alltoall" in json.dumps(json.loads((tmp_path / "trace.json").read_text()))


def some_ranks():
    try:
        braid.init([2, 0])
    except errors.ExcludedError:
        return None
    return braid.allgather_object(os.environ["BRAID_RANK"])


def test_init_takes_a_list_of_ranks(ranks):
    assert ranks(3, some_ranks) == [["2", "0"], None, ["2", "0"]]


MPI_PROGRAM = """
import sys, braid
from mpi4py import MPI
whole = MPI.COMM_WORLD
braid.init(whole.Split(whole.rank % 2, -whole.rank))
assert braid.allgather_object(whole.rank) == [[2, 0], [1]][whole.rank % 2]
braid.shutdown()
ends = whole.Split(whole.rank % 2)
braid.init([whole, ends])
added = braid.add_process_set(braid.ProcessSet(ends))
assert braid.allgather_object(whole.rank, process_set=added) == added.ranks == [[0, 2], [1]][whole.rank % 2]
sys.stdout.write("fine\\n")
"""


def test_init_takes_an_mpi4py_communicator():
    pytest.importorskip("mpi4py")
    if not shutil.which("mpirun") or "Open MPI" not in run(["mpirun", "--version"]).stdout:
        pytest.skip("it needs Open MPI's mpirun")
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if run([*isolated, "true"], check=False).returncode:
        pytest.skip("it needs root and iproute2, to keep MPI in a network namespace")
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,sm", "-n", 3]
    assert run([*isolated, *mpirun, sys.executable, "-c", MPI_PROGRAM]).stdout.count("fine") == 3


def test_dlpack_tensors_are_not_copied():
    torch = pytest.importorskip("torch")
    braid.init()
    try:
        for dtype in (torch.bfloat16, torch.float16, torch.int64):
            tensor = torch.ones(4, 2, dtype=dtype)
            assert braid.allreduce_(tensor[1:3]).ctypes.data == tensor[1:3].data_ptr()
        tensor = torch.ones(3, dtype=torch.bfloat16)
        braid.allreduce_(tensor[1:], postscale_factor=3)
        assert tensor.tolist() == [1, 3, 3]
        assert braid.allgather(torch.arange(6).reshape(2, 3).T).tolist() == [[0, 3], [1, 4], [2, 5]]
        with pytest.raises(ValueError, match="resolve_neg"):
            braid.allreduce(torch.tensor([1 + 2j]).conj().imag)
    finally:
        braid.shutdown()
