"""Forks, signals and exits."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from conftest import run

import braid

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time
import numpy as np, pytest, braid
from braid.optim import SGD
one = np.ones(1, np.float32)
"""


def python(program, *args):
    return [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(program), *args]


@pytest.fixture(scope="module")
def shard():
    with braid.serve() as running:
        yield running


def value(shard, job):
    """Returns a job's variable, and checks that its trainers have left."""
    with braid.Communicator(shard.addr, job) as c:
        assert c.job()["trainers"] == 1
        return c.dense("w", [0], braid.optim.SGD(1)).pull()


def test_a_forked_child_gets_errors_and_leaves_its_parent_alone():
    program = """
    braid.init()
    shard = braid.serve()
    c = braid.Communicator(shard.addr)
    w = c.dense("w", one, SGD(1))
    c.start()
    hold, release = os.pipe()
    if not (child := os.fork()):
        for call in (w.pull, c.stop, braid.init, braid.barrier, braid.serve, braid.Communicator):
            with pytest.raises(braid.errors.ForkedError, match="spawn"):
                call()
        os.read(hold, 1)
        sys.exit()
    assert w.push_pull(one) == 0
    c.stop()
    shard.stop()
    braid.serve(shard.addr)  # whose port the child does not hold
    os.write(release, b".")
    assert os.waitpid(child, 0)[1] == 0
    """
    assert "braid: " not in run(python(program)).stdout


@pytest.mark.parametrize("transport", ["", "tcp"])
def test_a_child_does_not_hide_its_parents_death(tmp_path, transport):
    program = """
    braid.init()
    if braid.rank() == 1:
        if not os.fork():
            sys.stdin.read()
            os._exit(0)
        braid.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(braid.errors.RankLostError, match=r"rank 1 .* (hung up|reset by peer|broken pipe)"):
        braid.barrier()
        braid.barrier()
    """
    env = {"BRAID_FOLDER": str(tmp_path), "BRAID_SIZE": "2", "BRAID_TRANSPORT": transport}
    with subprocess.Popen(python(program), stdin=subprocess.PIPE, env=os.environ | env | {"BRAID_RANK": "1"}):
        run(python(program), env=env | {"BRAID_RANK": "0"})


def test_workers_forked_before_the_first_call_train_and_flush(shard):
    # They inherit one seed from the kernel, so ids from Go's math/rand would clash.
    program = """
    def work():
        c = braid.Communicator(sys.argv[1], "workers", mode=braid.Geo(combine="sum"))
        c.start()
        threading.Timer(0.1, c.dense("w", [0], SGD(1)).push, [-one]).start()  # which outlives this function
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(8)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    """
    run(python(program, shard.addr))
    assert value(shard, "workers") == 8


@pytest.mark.parametrize("end", ["pass", "sys.exit(3)", "raise ValueError"])
def test_exit_flushes_and_leaves(shard, end):
    # Under Geo nothing would be sent for 100 steps. The program keeps no reference to anything.
    program = f"""
    def train():
        c = braid.Communicator(sys.argv[1], {end!r}, mode=braid.Geo(combine="sum"))
        c.start()
        c.dense("w", [0], SGD(1)).push(-5 * one)
    train()
    {end}
    """
    run(python(program, shard.addr), check=False)
    assert value(shard, end) == 5


def leaves_at_exit():
    braid.init()
    values = np.full(1 << 22, braid.rank() + 1)
    if braid.rank() == 0:
        braid.barrier()
        braid.broadcast_async_(values, 0)
        return None
    braid.barrier()
    braid.broadcast_(values, 0)
    with pytest.raises(braid.errors.RankLostError, match=r"rank 0 .* has left the group"):
        braid.barrier()
    return int(values.max())


def test_exit_sends_what_is_under_way_and_says_goodbye(ranks):
    assert ranks(2, leaves_at_exit) == [None, 1]


def test_a_replacement_that_comes_after_the_end_exits_with_one_line(tmp_path):
    program = """
    replaced = sys.argv[1]
    def wait_for(path):
        while not os.path.exists(path):
            time.sleep(0.01)
    if os.environ["BRAID_RANK"] == "0":
        wait_for(replaced)
    elif os.environ["BRAID_RESTART"] == "0":
        sys.exit(3)
    else:
        os.mkdir(replaced)
        wait_for(os.environ["BRAID_FINISHED"])
        braid.init(timeout=6)
        print("trained again")
    """
    out = run(["braid", "run", "-n", 2, "--shards", 0, "--elastic", "--restarts", 1, "--", *python(program, tmp_path / "replaced")]).stdout
    (said,) = (line for line in out.splitlines() if line.startswith("[1]") and "INFO" not in line)
    assert "the run finished before this replacement" in said
    assert out.count("exited with status") == 1


INTERRUPTED = """
def interrupt(wait):
    # No wait here can end by itself, and the test's own timeout is far shorter than braid's.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        wait()
"""


def test_ctrl_c_ends_every_wait_of_a_communicator(shard):
    program = """
    c, idle = (braid.Communicator(sys.argv[1], "stuck", "sync", timeout=3600) for _ in range(2))
    w, _ = (each.dense("w", [0], SGD(1)) for each in (c, idle))
    c.start(), idle.start()
    idle.data("d", 1).lease()
    for wait in (c.barrier, lambda: c.wait_for("x"), c.step, lambda: w.push_pull(one), c.flush):
        interrupt(wait)
    idle.stop()
    c.flush()
    assert w.pull() == -1 and c.ledger().accepted == 1

    with braid.Communicator(sys.argv[1], "leases") as holder, braid.Communicator(sys.argv[1], "leases") as waiter:
        holder.data("d", 1).lease()
        interrupt(waiter.data("d", 1).lease)
    gone = braid.serve()
    interrupt(gone.wait)
    gone.stop()
    interrupt(braid.Communicator(gone.addr, timeout=3600).start)
    interrupt(lambda: braid.init(rank=0, size=2, seeds=sys.argv[1], timeout=3600))
    """
    run(python(INTERRUPTED + textwrap.dedent(program), shard.addr), timeout=90)


def test_ctrl_c_leaves_a_collective_under_way(shard):
    program = """
    braid.init(rank=int(sys.argv[2]), size=2, seeds=sys.argv[1], name="interrupted")
    if braid.rank() == 0:
        interrupt(lambda: braid.allreduce(np.ones(1 << 20), braid.Sum, name="a"))
        handle = braid.allreduce_async(one, braid.Sum, name="b")
        for _ in range(3):
            interrupt(handle.wait)
            assert not handle._lock._is_owned()
        with handle._lock:  # as a thread that waits would hold it
            forker = threading.Thread(target=lambda: os.fork() or os._exit(pytest.raises(braid.errors.ForkedError, handle.wait) and 7))
            forker.start(), forker.join()
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        heard = []
        signal.signal(signal.SIGALRM, lambda *_: heard.append(braid.barrier()))  # a handler that calls braid, and raises nothing
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        assert handle.wait() == 2 and heard
        braid.barrier()
    else:
        braid.barrier()
        assert (braid.allreduce(np.ones(1 << 20), braid.Sum, name="a") == 2).all()
        assert braid.allreduce(one, braid.Sum, name="b") == 2
        braid.barrier()
    """
    commands = [python(INTERRUPTED + textwrap.dedent(program), shard.addr, rank) for rank in "01"]
    with subprocess.Popen(commands[1]) as other:
        run(commands[0], timeout=90)
    assert other.returncode == 0


FROZEN = """
import subprocess
shard = subprocess.Popen(["braid", "shard", "--bind", "127.0.0.1:0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
c = braid.Communicator(shard.stdout.readline().strip(), timeout=3600)
w = c.dense("w", one, SGD(1))
def freeze():
    w.push_pull(one)
    shard.send_signal(signal.SIGSTOP)
    os.waitpid(shard.pid, os.WUNTRACED)
    w.push(one)
"""


@pytest.mark.parametrize(
    "program",
    [
        "with c:\n for _ in c.data('d', 1): freeze(); raise KeyboardInterrupt",
        "c.start(); freeze(); raise KeyboardInterrupt",
        "c.start(); freeze(); threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start(); c.stop()",
    ],
)
def test_one_ctrl_c_leaves_a_frozen_shard_and_says_what_is_lost(program):
    # Handlers run in reverse, so this one follows braid's.
    first = "import atexit; atexit.register(lambda: shard.kill())"
    ended = run([sys.executable, "-c", first + PRELUDE + FROZEN + program], timeout=60, check=False)
    assert ended.returncode == -signal.SIGINT, ended.stdout
    assert "1 of 2 pushes unconfirmed" in ended.stdout


def test_a_lost_shard_and_a_short_stop_raise_their_own_errors():
    lost = """
    with pytest.raises(braid.errors.ShardLostError), c:
        freeze()
        shard.kill()
        c.flush()
    """
    short = """
    c.start()
    freeze()
    try:
        pytest.raises(braid.errors.UnconfirmedError, c.stop, timeout=0)
    finally:
        shard.kill()
    """
    for program in (lost, short):
        run(python(FROZEN + textwrap.dedent(program)), timeout=60)
