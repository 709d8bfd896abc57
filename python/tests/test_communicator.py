"""Variables, tables, leases and checkpoints from Python."""

import array
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import braid
from braid import errors
from braid.optim import SGD


@pytest.fixture(scope="module")
def shard():
    with braid.serve() as running:
        yield running


@pytest.fixture
def join(shard, request):
    """Makes communicators of one job, and stops them after the test."""
    made = []

    def make(**settings):
        made.append(braid.Communicator(shard.addr, request.node.name, **settings))
        return made[-1]

    yield make
    with ThreadPoolExecutor() as pool:
        list(pool.map(braid.Communicator.stop, made))


@pytest.fixture(scope="module")
def c(shard):
    with braid.Communicator(seeds=[shard.addr], job="shared") as running:
        yield running


def floats(*values):
    return np.array(values, np.float32)


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def test_the_life_of_a_communicator(join):
    c = join()
    w = c.dense("w", [1, 2], SGD(0.5))
    assert not c.is_running()
    with pytest.raises(errors.NotStartedError, match="call start"):
        w.pull()
    c.start()
    assert c.is_running()
    w.push(floats(2, 2))
    c.step()
    c.flush()
    assert_array_equal(w.pull(), [0, 1])
    assert c.ledger() == braid.Ledger(accepted=1, applied=1, refused=0, unconfirmed=0, retried=0)
    assert c.job()["variables"] == ["w"]
    assert c.traffic()["bytes_sent"] > 0
    assert {peer["role"] for peer in c.peers()} >= {"shard", "trainer"}
    c.suspend()
    with pytest.raises(errors.SuspendedError):
        w.pull()
    c.resume()
    w.set_rate(1)
    assert_array_equal(w.push_pull(floats(1, 1)), [-1, 0])
    c.stop()
    assert not c.is_running()
    with pytest.raises(errors.StoppedError):
        w.pull()


def test_any_buffer_is_written_in_place(c):
    w = c.dense("buffers", floats([1, 2], [3, 4]), SGD(1))
    plain, raw, behind = array.array("f", [0] * 4), bytearray(16), np.zeros((2, 2), np.float32)
    for out in (plain, memoryview(raw).cast("f"), OnlyDLPack(behind)):
        w.pull(out)
    assert list(plain) == list(np.frombuffer(raw, np.float32)) == list(behind.flat) == [1, 2, 3, 4]
    w.push(OnlyDLPack(floats([0, 1], [0, 0]).T))
    assert_array_equal(w.push_pull(memoryview(bytes(16)).cast("f")), [[1, 2], [2, 4]])


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("method", "argument", "kind", "words"),
    [
        ("push", np.zeros((2, 3)), TypeError, "gradient for 'picky' has dtype float64; want float32"),
        ("push", np.zeros((2, 3), ">f4"), TypeError, "dtype >f4"),
        ("push", np.zeros((3, 2), np.float32), ValueError, r"shape \(3, 2\); want \(2, 3\)"),
        ("push", np.zeros(5, np.float32), ValueError, r"shape \(5,\)"),
        ("push", "text", TypeError, "is a str"),
        ("push", np.full((2, 3), np.nan, np.float32), errors.RefusedError, "NaN"),
        ("pull", read_only(np.zeros((2, 3), np.float32)), ValueError, "read-only"),
        ("pull", memoryview(bytes(24)).cast("f"), ValueError, "read-only"),
        ("pull", np.zeros((3, 2), np.float32).T, ValueError, "not contiguous"),
        ("pull", bytearray(24), TypeError, "uint8"),
    ],
)
def test_a_wrong_array_is_named(picky, method, argument, kind, words):
    with pytest.raises(kind, match=words):
        getattr(picky, method)(argument)
    assert not picky.push_pull(np.zeros(6, np.float32)).any()


@pytest.fixture(scope="module")
def picky(shard):
    with braid.Communicator(shard.addr, "picky") as c:
        yield c.dense("picky", np.zeros((2, 3), np.float32), SGD(1))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"mode": "lockstep"}, "lockstep, want one of async"),
        ({"mode": braid.Geo(steps=-1)}, "(?i)steps"),
        ({"max_merges": 3}, "max_merges is unknown"),
        ({"max_merge": -1}, "max_merge= is negative"),
        ({"compression": "zip"}, "zip"),
        ({"timeout": float("nan")}, "NaN"),
        ({"seeds": "nowhere"}, "nowhere"),
    ],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(ValueError, match=words):
        braid.Communicator(**settings)


def test_other_wrong_arguments_are_named(c):
    for call, kind, words in [
        (lambda: braid.Communicator(secret=b"hunter2"), TypeError, "type bytes; want a number, a str, a list, or one of braid's [a-z]*$"),
        (lambda: braid.Communicator(mode=braid.Geo), TypeError, r"write Geo\("),
        (lambda: c.dense("ruleless", [1]), ValueError, "braid.optim.SGD"),
        (lambda: c.data("d", 2**64 + 3), ValueError, "64 bits"),
        (lambda: c.publish("p", np.array([{}])), TypeError, "dtype object"),
        (lambda: c.wait_for("never", timeout=float("nan")), ValueError, "NaN"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_the_environment_is_read_afresh(shard, monkeypatch):
    monkeypatch.setenv("BRAID_SEEDS", shard.addr)
    with braid.Communicator(job="by the environment") as c:
        assert c.status()["shards"][0]["addr"] == shard.addr
    monkeypatch.delenv("BRAID_SEEDS")
    with braid.Communicator() as c:
        assert c.status()["shards"][0]["addr"] != shard.addr


@pytest.mark.parametrize(
    ("rule", "want"),
    [
        (SGD(0.1, decay=1, clip=braid.optim.Clip(value=1)), 0.8),
        (SGD(0.1, schedule=braid.optim.Exponential(steps=10**9, factor=0.5)), 0.8),
        (braid.optim.Momentum(0.1, momentum=0.5, nesterov=True), 0.7),
        (braid.optim.Adagrad(0.1, accumulator=12), 0.95),
        (braid.optim.RowAdagrad(0.1), 0.9),
        (braid.optim.Adam(0.1), 0.9),
        (braid.optim.AdamW(0.1, decay=1), 0.8),
        (braid.optim.FTRL(0.1, beta=2), 0.95),
    ],
    ids=repr,
)
def test_rules_reach_the_shard(c, rule, want):
    table = c.table(repr(rule)[:120], 1, rule, init=braid.sparse.Constant(1))
    table.push([5], floats([2]))
    c.flush()
    assert_allclose(table.pull([5]), [[want]], atol=1e-6)


def test_a_zero_is_not_taken_for_the_default():
    with pytest.raises(ValueError, match="momentum=0; use SGD"):
        braid.optim.Momentum(0.1, momentum=0)
    with pytest.raises(ValueError, match="beta1=0"):
        braid.optim.AdamW(0.1, beta1=0)


def test_a_table(c):
    table = c.table("rows", 2, SGD(1), init=braid.sparse.Uniform(0.5), seed=3)
    table.set([1, 2**64 - 1], floats([1, 1], [2, 2]))
    table.push(np.array([[1, 1]], np.int32), floats([[1, 0], [1, 0]]))
    c.flush()
    ids = np.array([[1], [-1]])
    table.prefetch(ids)
    assert_array_equal(table.pull(ids), [[[-1, 1]], [[2, 2]]])
    assert 0 < abs(table.pull([9])).max() <= 0.5
    assert table.pull([]).shape == (0, 2)
    assert table.lookup([1, 9])[1].tolist() == [True, False]
    keys, rows = table.rows()
    gc.collect()
    assert dict(zip(keys.tolist(), rows.tolist(), strict=True)) == {1: [-1, 1], 2**64 - 1: [2, 2]}
    with pytest.raises(TypeError, match="dtype float64; want integers"):
        table.pull(np.zeros(2))
    with pytest.raises(TypeError, match="18446744073709551616"):
        table.pull([2**64])
    with pytest.raises(ValueError, match=r"shape \(1, 3\); want \(1, 2\)"):
        table.push([1], floats([1, 2, 3]))


def test_a_reader_opens_by_name(join):
    with join() as trainer, join(read_only=True) as reader:
        trainer.dense("w", [4, 5], SGD(1)).pull()
        trainer.table("t", 3, SGD(1)).set([1], floats([1, 2, 3]))
        trainer.publish("words", b"a\0b")
        assert reader.wait_for("words") == b"a\0b"
        w = reader.dense("w")
        assert_array_equal(w.pull(), [4, 5])
        assert_array_equal(reader.table("t").pull([1]), [[1, 2, 3]])
        with pytest.raises(errors.ReadOnlyError):
            w.push(floats(1, 1))


def test_a_checkpoint(join, tmp_path):
    with join() as c:
        w = c.dense("w", [1], SGD(1))
        c.save(tmp_path / "é")
        w.push_pull(floats(5))
        c.restore(tmp_path / "é")
        assert_array_equal(w.pull(), [1])
        with pytest.raises(errors.CheckpointError, match="nothing"):
            c.restore(tmp_path / "nothing")


def test_a_chunk_that_is_left_is_leased_again(c):
    data = c.data("epoch", 3)
    for chunk in data:
        if chunk == 1:
            break
    assert list(data) == [1, 2]
    assert data.progress()["done"] == 3
    assert data.lease(wait=False) is None


def test_attached_values_are_shared(join):
    mode = braid.Geo(steps=2, combine="sum")
    first, second = np.ones(3), np.zeros(3)
    a, b = join(mode=mode), join(mode=mode)
    a.attach("model", first)
    b.attach("model", second)
    a.start()
    b.start()
    first += 2
    a.flush()
    b.refresh()
    assert_array_equal(second, [3, 3, 3])


@pytest.mark.parametrize("how", ["step", "push_pull"])
def test_a_wait_of_many_slices_counts_once(join, how):
    pair = [join(mode="sync", min_trainers=2) for _ in range(2)]
    weights = [c.dense("w", [0], SGD(1)) for c in pair]
    for c in pair:
        c.start()

    def train(i):
        if how == "push_pull":
            return weights[i].push_pull(floats(1 + 2 * i))
        weights[i].push(floats(1 + 2 * i))
        pair[i].step()
        return weights[i].pull()

    with ThreadPoolExecutor() as pool:
        assert np.concatenate(list(pool.map(train, (0, 1)))).tolist() == [-2, -2]
        early = pool.submit(train, 0)
        with pytest.raises(TimeoutError, match="nobody"):
            pair[1].wait_for("nobody", timeout=0.5)
        assert not early.done()
        assert train(1) == early.result() == -4
    assert [c.ledger().accepted for c in pair] == [2, 2]


def test_threads_share_a_variable(c):
    w = c.dense("counter", [0], SGD(1))
    threads = [threading.Thread(target=lambda: [w.push(floats(-1)) for _ in range(500)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    c.flush()
    assert w.pull() == 2000
    with pytest.raises(TypeError, match="one process"):
        pickle.dumps(w)


def test_a_shard_drains_and_a_job_is_dropped():
    with braid.serve(expect=2) as first, braid.serve(seeds=first.addr) as second:
        with braid.Communicator(second.addr, "moved") as c:
            w = c.dense("w", [7], SGD(1))
            w.pull()
            first.drain()
            first.stop()
            first.wait()
            assert w.push_pull(floats(1)) == 6
        with pytest.raises(TimeoutError):
            second.wait(timeout=0)
        braid.drop_job(second.addr, "moved")
        assert not second.status()["jobs"]
