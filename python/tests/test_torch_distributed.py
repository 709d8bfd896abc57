"""The torch.distributed backend, against Gloo in the same processes. Run as a script, this file is a rank."""

import contextlib
import gc
import importlib
import os
import re
import signal
import socket
import sys
import threading
import time
import warnings
import weakref
from datetime import timedelta

import pytest
from conftest import full, run

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

import torch.distributed as dist  # noqa: E402
from torch import nn  # noqa: E402
from torch.distributed import ReduceOp  # noqa: E402
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook  # noqa: E402
from torch.nn.parallel import DistributedDataParallel  # noqa: E402

import braid.torch  # noqa: E402, F401
from braid import errors  # noqa: E402

ENV = {"GLOO_SOCKET_IFNAME": "lo", "BRAID_TEST_RANK": "1"}
NEWER = hasattr(dist.ProcessGroup, "shutdown")
PATIENCE = timedelta(seconds=120)


def values(*shape, dtype=torch.float32, rank=None):
    """Returns small whole numbers, whose sums and products are exact in any order and any type."""
    generator = torch.Generator().manual_seed(dist.get_rank() if rank is None else rank)
    return torch.randint(0, 2 if dtype == torch.bool else 5, shape, generator=generator).to(dtype)


def same(got, want, what=""):
    torch.testing.assert_close(got, want, rtol=0, atol=0, msg=lambda message: f"{what}: {message}")


def until(condition):
    deadline = time.monotonic() + PATIENCE.total_seconds()
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def every_collective(group, dtype):
    rank, size, got = dist.get_rank(), dist.get_world_size(), {}

    def blanks(*shape):
        return [torch.zeros(shape, dtype=dtype) for _ in range(size)]

    for op in ("SUM", "MIN", "MAX", "PRODUCT", *(() if dtype.is_floating_point else ("BAND", "BOR", "BXOR"))):
        for shape in ((), (0,), (3, 5), (70_000,)):
            got[op, shape] = values(*shape, dtype=dtype)
            dist.all_reduce(got[op, shape], getattr(ReduceOp, op), group)
    got["coalesced"] = [values(3, dtype=dtype), values(2, 2, dtype=dtype)]
    dist.all_reduce_coalesced(got["coalesced"], group=group)
    dist.broadcast(got.setdefault("broadcast", values(4, 2, dtype=dtype)), 1, group)
    dist.reduce(reduced := values(6, dtype=dtype), 1, group=group)
    got["reduce"] = reduced if rank == 1 else None
    dist.all_gather(got.setdefault("all_gather", blanks(2, 3)), values(2, 3, dtype=dtype), group)
    got["all_gather_coalesced"] = [list(pair) for pair in zip(blanks(2), blanks(3, 1), strict=True)]
    dist.all_gather_coalesced(got["all_gather_coalesced"], [values(2, dtype=dtype), values(3, 1, dtype=dtype)], group)
    dist.gather(values(4, dtype=dtype), got.setdefault("gather", blanks(4) if rank == 1 else None), 1, group)
    dist.scatter(got.setdefault("scatter", blanks(4)[0]), list(values(size, 4, dtype=dtype)) if rank == 1 else None, 1, group)
    dist.all_to_all_single(got.setdefault("even", blanks(size, 2)[0]), values(size, 2, dtype=dtype), group=group)
    coming, going = [rank] * size, list(range(size))
    dist.all_to_all_single(got.setdefault("uneven", blanks(sum(coming), 2)[0]), values(sum(going), 2, dtype=dtype), coming, going, group)
    return got


def check_collectives(gloo):
    for dtype in (torch.float32, torch.float64, torch.float16, torch.int64, torch.uint8):
        same(every_collective(None, dtype), every_collective(gloo, dtype), dtype)
    want = every_collective(gloo, torch.float32)
    for key, got in every_collective(None, torch.bfloat16).items():  # which early Gloo lacks
        torch.testing.assert_close(got, want[key], rtol=0, atol=0, check_dtype=False)


def check_what_gloo_lacks(_):
    rank, size = dist.get_rank(), dist.get_world_size()
    everyone = torch.stack([values(size, 4, rank=r) for r in range(size)])
    mine, total = everyone[rank], everyone.sum(0)
    dist.all_reduce(got := mine.clone(), ReduceOp.AVG)
    torch.testing.assert_close(got, total / size)
    dist.reduce(got := mine.clone(), 0)
    same(got, mine if rank else total)
    dist.all_gather_into_tensor(got := torch.zeros(size * size, 4), mine)
    same(got, everyone.flatten(0, 1))
    dist.all_gather(got := [torch.zeros(r) for r in range(size)], torch.ones(rank))
    same(got, [torch.ones(r) for r in range(size)])
    dist.reduce_scatter_tensor(got := torch.zeros(1, 4), mine)
    same(got[0], total[rank])
    dist.reduce_scatter(got := torch.zeros(4), list(mine), ReduceOp.MAX)
    same(got, everyone.amax(0)[rank])
    dist.reduce_scatter(got := torch.zeros(rank + 1), [mine[r, : r + 1] for r in range(size)])
    same(got, total[rank, : rank + 1])
    dist.all_to_all(got := [torch.zeros(4) for _ in range(size)], list(mine))
    same(torch.stack(got), everyone[:, rank])
    if hasattr(dist, "gather_single"):
        dist.gather_single(mine, got := torch.zeros_like(everyone) if rank == 0 else None, 0)
        same(got, None if rank else everyone)

    flags = everyone > 1
    for op, want in ((ReduceOp.SUM, flags.any(0)), (ReduceOp.MIN, flags.all(0)), (ReduceOp.BXOR, flags.sum(0) % 2 == 1)):
        dist.all_reduce(got := flags[rank].clone(), op)
        same(got.view(torch.uint8), want.view(torch.uint8), op)
    dist.all_to_all_single(got := torch.zeros(size, 4, dtype=torch.bool), flags[rank])
    same(got, flags[:, rank])
    dist.all_reduce(got := torch.complex(mine, -mine))
    same(got, torch.complex(total, -total))

    got, want = mine.clone(), mine.clone()
    want[:, ::2] = total[:, ::2]
    dist.all_reduce(got[:, ::2])
    same(got, want, "strided")
    dist.broadcast(got := nn.Parameter(mine.clone().t()), 1)
    same(got.data, everyone[1].t())
    with torch.inference_mode():
        dist.all_reduce(got := mine.clone().t(), async_op=True).get_future().wait()
    same(got, total.t())


def check_sparse_and_objects(gloo):
    rank, size = dist.get_rank(), dist.get_world_size()
    dense = values(6, 3) * (torch.arange(6) < 2 * rank)[:, None]  # rank 0 has no rows
    dist.all_reduce(got := dense.to_sparse(1))
    dist.all_reduce(dense, group=gloo)
    same(got.to_dense(), dense)
    dist.all_gather_object(got := [None] * size, "x" * rank)
    assert got == ["x" * r for r in range(size)]
    dist.broadcast_object_list(got := [rank, {"from": rank}], 1)
    assert got == [1, {"from": 1}]
    dist.gather_object(rank, got := [None] * size if rank == 1 else None, 1)
    assert got == (list(range(size)) if rank == 1 else None)
    dist.scatter_object_list(got := [None], [[r] * r for r in range(size)], 0)
    assert got == [[rank] * rank]


def check_messages(_):
    rank, size = dist.get_rank(), dist.get_world_size()
    after, before = (rank + 1) % size, (rank - 1) % size
    got = torch.zeros(3, 2).t()
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, values(2, 3), after), dist.P2POp(dist.irecv, got, before)]):
        work.wait()
    same(got, values(2, 3, rank=before))
    if rank == 0:
        for work in [dist.isend(torch.tensor(number), 1, tag=tag) for number, tag in ((1, 7), (2, 7), (3, 8))]:
            work.wait()
    elif rank == 1:
        for number, tag in ((3, 8), (1, 7), (2, 7)):
            dist.recv(got := torch.tensor(0), 0, tag=tag)
            assert got == number


def check_async(gloo):
    rank, size = dist.get_rank(), dist.get_world_size()
    got = [torch.zeros(2) for _ in range(size)]
    if rank:
        dist.barrier(gloo)
    work = dist.all_gather(got, torch.ones(2), async_op=True)
    if rank == 0:
        assert not work.is_completed()
        with pytest.raises(TimeoutError, match="rank"):
            work.wait(timedelta(milliseconds=1))
        future = work.get_future()
        with pytest.raises(TimeoutError):
            work.wait(timedelta(milliseconds=1))
        assert not future.done()
        dist.barrier(gloo)
        same(future.wait(), [torch.ones(2)] * size)
    until(work.is_completed)
    same(got, [torch.ones(2)] * size)

    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    assert dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again).wait() == size * size

    dist.all_gather_into_tensor(got := torch.zeros(size), torch.ones(1), async_op=True)
    dist.barrier()
    same(got, torch.ones(size), "a barrier ends what came before it")

    dist.all_reduce(got := torch.ones(1000))
    freed = weakref.ref(got)
    del got
    assert freed() is None


def check_newer_interfaces(_):
    if not NEWER:
        return
    from torch.distributed._functional_collectives import all_reduce
    from torch.distributed.device_mesh import init_device_mesh

    size = dist.get_world_size()
    same(all_reduce(torch.ones(2), "sum", init_device_mesh("cpu", (size,))) + 0, torch.full((2,), float(size)))
    gathered = [torch.zeros(size), torch.zeros(2 * size)]
    with dist._coalescing_manager(device=torch.device("cpu")):
        for output in gathered:
            dist.all_gather_into_tensor(output, torch.ones(len(output) // size))
    assert all(output.all() for output in gathered)


def check_refusals(_):
    rank, size, x = dist.get_rank(), dist.get_world_size(), torch.ones(4)
    for call, message in (
        (lambda: dist.all_reduce(x, ReduceOp.BAND), "BAND got torch.float32"),
        (lambda: dist.all_reduce(x > 0, ReduceOp.AVG), "torch.bool by AVG"),
        (lambda: dist.all_reduce(x.to_sparse(), ReduceOp.MAX), "sparse torch.float32 by MAX"),
        (lambda: dist.broadcast(x.to_sparse(), 0), "to_dense"),
        (lambda: dist.broadcast(x, size), f"rank {size}"),
        (lambda: dist.all_gather([x], x), f"one for each of {size} ranks"),
        (lambda: dist.all_gather_into_tensor(x, x), "the output has 4 values"),
        (lambda: dist.reduce_scatter_tensor(x.double(), x.repeat(size)), "dtypes"),
        (lambda: dist.all_to_all_single(x, x, [1] * size, [1] * size), "adding up to 4"),
        (lambda: dist.recv(x), "pass src"),
        (lambda: dist.isend(x, rank), "different"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    with pytest.raises(errors.MismatchError):
        dist.all_reduce(torch.ones(rank + 1))
    with pytest.raises(errors.MismatchError):
        dist.all_reduce(torch.ones(rank + 1).to_sparse())
    with pytest.raises(errors.MismatchError, match="the ranks sent"):
        dist.all_gather([torch.ones(rank + 1) for _ in range(size)], torch.ones(rank + 1))
    with pytest.raises(RuntimeError, match="MismatchError"):
        dist.all_reduce(torch.ones(rank + 1), async_op=True).get_future().wait()
    dist.all_reduce(x)
    assert x[0] == size


def check_groups(gloo):
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    twins = [dist.new_group([0, last]) for _ in range(2)]
    alone = dist.new_group([1])
    if rank in (0, last):
        tensors = [torch.ones(2), torch.full((2,), 10.0)]
        for work in [dist.all_reduce(tensors[i], group=twins[i], async_op=True) for i in ((1, 0) if rank else (0, 1))]:
            work.wait()
        assert [tensor[0] for tensor in tensors] == [2, 20]
        dist.destroy_process_group(twins[0])
        dist.broadcast(got := torch.tensor(rank), last, twins[1])
        assert got == last
    if rank == 1:
        dist.all_reduce(got := torch.ones(2), group=alone)
        same(got, torch.ones(2))
    dist.barrier(gloo)
    hasty = dist.new_group([1, last], timeout=timedelta(seconds=1.5))
    if rank == 1:
        with pytest.raises(errors.StalledError, match=rf"rank 1.*global ranks \[1, {last}\]"):
            dist.barrier(hasty)
    dist.barrier()


class Model(nn.Module):
    def __init__(self, sparse):
        super().__init__()
        self.embedding = nn.Embedding(20, 16, sparse=sparse)
        self.layers = nn.Sequential(nn.BatchNorm1d(16), *(layer for _ in range(4) for layer in (nn.Linear(16, 16), nn.Tanh())))
        self.extra = nn.Linear(16, 16)

    def forward(self, ids, extra):
        out = self.layers(self.embedding(ids))
        return (self.extra(out) if extra else out).square().mean()


def wrap(module, group=None, cap=0.001, **options):
    dist._DEFAULT_FIRST_BUCKET_BYTES = int(cap * 2**20)  # which bucket_cap_mb does not lower in early PyTorch 2
    return DistributedDataParallel(module, process_group=group, bucket_cap_mb=cap, **options)


def train(group, *, sparse=False, accumulate=False, uneven=False, hook=None, **options):
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = wrap(Model(sparse).double(), group, **options)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    if hook is powerSGD_hook.powerSGD_hook:
        model.register_comm_hook(powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2, warm_start=True), hook)
    elif hook:
        model.register_comm_hook(group, hook)

    def backward(step):
        extra = not options.get("find_unused_parameters") or (step + rank) % 4 == 0
        loss = model(torch.randint(20, (8,)), extra)
        loss.backward()

    with model.join(divide_by_initial_world_size=False) if uneven else contextlib.nullcontext():
        for step in range(4 + rank * uneven):
            if accumulate:
                with model.no_sync():
                    backward(step)
            backward(step)
            optimizer.step()
            optimizer.zero_grad()
    return model.state_dict()


def check_ddp(gloo):
    for options in (
        {},
        {"find_unused_parameters": True},
        {"accumulate": True, "gradient_as_bucket_view": True},
        {"static_graph": True},
        {"uneven": True},
        {"sparse": True},
        {"hook": default_hooks.allreduce_hook},
        {"hook": default_hooks.fp16_compress_hook},
    ):
        tolerance = 2e-3 if options.get("hook") is default_hooks.fp16_compress_hook else 1e-10
        torch.testing.assert_close(train(None, **options), train(gloo, **options), rtol=0, atol=tolerance, msg=str(options))
    # With several buckets, PowerSGD can hang on Gloo.
    hook = powerSGD_hook.powerSGD_hook
    torch.testing.assert_close(train(None, hook=hook, cap=25), train(gloo, hook=hook, cap=25))
    weights = train(None, hook=hook)["module.layers.3.weight"]
    dist.broadcast(first := weights.clone(), 0, gloo)
    same(weights, first)


def check_overlap(gloo):
    """Rank 0 gets to its first layer before the others begin, and a bucket arrives while it stays there."""
    model = wrap(nn.Sequential(*(nn.Linear(16, 16) for _ in range(3))))
    futures = []

    def hook(_, bucket):
        futures.append(default_hooks.allreduce_hook(None, bucket))
        return futures[-1]

    def pause(_):
        assert not futures[0].done()
        dist.barrier(gloo)
        until(futures[0].done)

    model.register_comm_hook(None, hook)
    model(torch.ones(16)).sum().backward()  # DDP settles its buckets after one pass
    loss = model(torch.ones(16)).sum()
    futures.clear()
    if dist.get_rank() == 0:
        model.module[0].weight.register_hook(pause)
    else:
        dist.barrier(gloo)
    loss.backward()


def check_ctrl_c_in_backward(gloo):
    model = wrap(nn.Linear(4, 4))
    loss = model(torch.ones(4)).sum()
    if dist.get_rank() == 0:
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            loss.backward()
    dist.barrier(gloo)
    if dist.get_rank() > 0:
        loss.backward()
    dist.barrier()


def check_a_reduced_loss_is_freed(_):
    loss = torch.ones(1)
    kept = weakref.ref(loss)
    dist.all_reduce(loss)
    del loss
    assert kept() is None


def check_sharded_models(gloo):
    """FSDP and ZeRO call more of a group than DDP does."""
    if not NEWER:
        return
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.optim import ZeroRedundancyOptimizer

    def stepped(prepare, make_optimizer=torch.optim.SGD):
        torch.manual_seed(0)
        model = prepare(nn.Linear(6, 6))
        optimizer = make_optimizer(model.parameters(), lr=0.5)
        model(values(2, 6)).sum().backward()
        optimizer.step()
        return model(torch.ones(6)).detach()

    want = stepped(lambda model: wrap(model, gloo))
    torch.testing.assert_close(stepped(wrap, lambda weights, lr: ZeroRedundancyOptimizer(weights, torch.optim.SGD, lr=lr)), want)
    torch.testing.assert_close(stepped(lambda model: fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))), want)


def check_new_init(_):
    """torchrun's store still has the keys of the first group."""
    dist.destroy_process_group()
    if not NEWER:
        dist.distributed_c10d.STORE_BASED_BARRIER_PREFIX = "again"  # PyTorch 2.0's own barrier trips over its old keys
    dist.init_process_group("braid", timeout=PATIENCE)
    dist.all_reduce(got := torch.ones(1))
    assert got == dist.get_world_size()
    dist.destroy_process_group()
    gc.collect()
    until(lambda: not any(thread.name == "braid-future" for thread in threading.enumerate()))


CHECKS = [
    check_collectives,
    check_what_gloo_lacks,
    check_sparse_and_objects,
    check_messages,
    check_async,
    check_newer_interfaces,
    check_refusals,
    check_groups,
    check_ddp,
    check_overlap,
    check_ctrl_c_in_backward,
    check_a_reduced_loss_is_freed,
    check_sharded_models,
    check_new_init,
]


def say(text):
    os.write(1, f"{text}\n".encode())


def run_checks():
    dist.init_process_group("braid", timeout=PATIENCE)
    gloo, rank = dist.new_group(backend="gloo", timeout=PATIENCE), dist.get_rank()
    for check in CHECKS:
        check(gloo)
        say(f"{check.__name__} passed on rank {rank}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(size, *args, restarts=0):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    options = [f"--nproc_per_node={size}", f"--max_restarts={restarts}", "--monitor_interval=0.1"]
    return run([*launcher, *options, __file__, *args], env=ENV, check=False)


@pytest.fixture(scope="module")
def checked():
    return torchrun(3, "run_checks")


@pytest.mark.parametrize("check", [check.__name__ for check in CHECKS])
def test_under_torchrun(checked, check):
    if check in ("check_newer_interfaces", "check_sharded_models") and not NEWER:
        pytest.skip(f"PyTorch {torch.__version__} lacks these interfaces")
    assert checked.stdout.count(f"{check} passed") == 3, checked.stdout


def test_exit_after_destroy(checked):
    assert checked.returncode == 0, checked.stdout


def lose_a_rank(rank, size, method):
    dist.init_process_group("braid", init_method=method, rank=rank, world_size=size, timeout=PATIENCE)
    model = DistributedDataParallel(nn.Linear(4, 4))
    for _ in range(2):
        model(torch.ones(4)).sum().backward()
    loss = model(torch.ones(4)).sum()
    dist.barrier()
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
        os.kill(os.getpid(), signal.SIGKILL)
    with contextlib.suppress(errors.RankLostError):
        dist.send(torch.zeros(1), 1)
    with pytest.raises(RuntimeError, match=r"RankLostError.*rank 1"):
        loss.backward()
    with pytest.raises(errors.RankLostError, match="rank 1"):
        dist.barrier()


def leave_without_destroy(rank, size, method):
    dist.init_process_group("braid", init_method=method, rank=rank, world_size=size, timeout=PATIENCE)
    model = DistributedDataParallel(nn.Linear(4, 4))
    model(torch.ones(4)).sum().backward()
    if rank == 0:
        dist.broadcast(torch.ones(3), 0, async_op=True).get_future()
    else:
        dist.broadcast(got := torch.zeros(3), 0)
        assert got.all()
        dist.irecv(torch.zeros(1), 0).get_future()  # which never comes


def meet_after_a_failure(rank, size, method):
    """Each rank first gives up alone, which leaves half a meeting in the store."""
    store = dist.FileStore(method.removeprefix("file://"), -1)
    if rank:
        store.get("rank 0 gave up")
    with pytest.raises(errors.UnreachableError, match=rf"the ranks \[{1 - rank}\] of 2"):
        dist.init_process_group("braid", store=store, rank=rank, world_size=size, timeout=timedelta(seconds=0.05))
    store.set(f"rank {rank} gave up", "yes")
    store.get("rank 1 gave up")
    dist.distributed_c10d._world.group_count = 0  # as in a new process
    dist.init_process_group("braid", store=store, rank=rank, world_size=size, timeout=PATIENCE)
    dist.barrier()


def run_forked(folder):
    """Forks the ranks, which saves importing PyTorch in each."""
    importlib.import_module("torch._dynamo")  # as DDP would
    for function, method in (
        (lose_a_rank, f"file://{folder}/lose"),
        (meet_after_a_failure, f"file://{folder}/meet"),
        (leave_without_destroy, f"tcp://127.0.0.1:{free_port()}"),
    ):
        children = []
        for rank in range(2):
            if not (child := os.fork()):
                return function(rank, 2, method)  # so that it ends as any script does
            children.append(child)
        say(f"{function.__name__} ended with {[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]}")
    return None


@pytest.fixture(scope="module")
def forked(tmp_path_factory):
    return run([sys.executable, __file__, "run_forked", tmp_path_factory.mktemp("stores")], env=ENV).stdout


@pytest.mark.parametrize(("name", "codes"), [("lose_a_rank", [0, -9]), ("meet_after_a_failure", [0, 0]), ("leave_without_destroy", [0, 0])])
def test_lifecycle(forked, name, codes):
    assert f"{name} ended with {codes}" in forked, forked
    assert not re.search("Traceback|at exit", forked), forked


def run_restarted():
    dist.init_process_group("braid", timeout=PATIENCE)
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    if attempt == 0 and dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(got := torch.ones(1))
    say(f"attempt {attempt} summed {got.item()}")


@full
def test_restart_by_torchrun():
    ended = torchrun(2, "run_restarted", restarts=1)
    assert (ended.returncode, re.findall(r"attempt (\d) summed 2.0", ended.stdout)) == (0, ["1", "1"]), ended.stdout


def run_spawned(folder):
    torch.multiprocessing.spawn(leave_without_destroy, (2, f"file://{folder}/store"), nprocs=2)


@full
def test_spawn(tmp_path):
    run([sys.executable, __file__, "run_spawned", tmp_path], env=ENV)


def beside_gloo(folder):
    """Under "braid run", all groups meet at its seed."""
    rank = int(os.environ["BRAID_RANK"])
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    sums = []
    for group in [dist.new_group(backend="braid") for _ in range(2)]:
        dist.all_reduce(got := torch.ones(1), group=group)
        sums.append(got.item())
    return sums


@full
def test_groups_beside_gloo_under_braid_run(ranks, tmp_path):
    assert ranks(2, beside_gloo, tmp_path, env=ENV) == [[2, 2], [2, 2]]


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    globals()[sys.argv[1]](*sys.argv[2:])
