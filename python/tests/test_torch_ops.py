"""Each check_ function runs on all ranks, with the rank and the size."""

import itertools
import warnings

import pytest

torch = pytest.importorskip("torch")

import torch_checks  # noqa: E402

import braid.torch as hvd  # noqa: E402
from braid import errors  # noqa: E402

DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def close(got, want):
    torch.testing.assert_close(got, want)


def values(rank, *shape, dtype=torch.float32):
    """Returns whole numbers from 0 to 4, whose sums and products are exact in every dtype."""
    return torch.randint(5, shape, generator=torch.Generator().manual_seed(rank)).to(dtype)


def everyone(size, *shape, dtype=torch.float32):
    return torch.stack([values(rank, *shape, dtype=dtype) for rank in range(size)])


def results(name, tensor, *args, **options):
    """Yields the result of each form of an operation, and checks which of them change the argument."""
    for form in ("", "_async", "_", "_async_"):
        if function := getattr(hvd, name + form, None):
            given = tensor.clone()
            result = function(given, *args, **options)
            result = hvd.synchronize(result) if "async" in form else result
            if form.endswith("_"):
                assert result is given
            else:
                same(given, tensor)
            yield result


def check_every_dtype_and_shape(rank, size):
    for name, shape in itertools.product([*DTYPES, "bool"], [(), (0,), (6, 0), (6, 2, 3)]):
        dtype = getattr(torch, name)
        mine, all_ranks = values(rank, *shape, dtype=dtype), everyone(size, *shape, dtype=dtype)
        rows = all_ranks if shape else all_ranks[:, None]
        for got in results("broadcast", mine, size - 1):
            same(got, all_ranks[-1])
        for got in results("allgather", mine):
            same(got, rows.flatten(0, 1))
        if shape:
            same(hvd.alltoall(mine), torch.cat([part.tensor_split(size)[rank] for part in rows]))
        if name != "bool":
            for got in (*results("allreduce", mine, op=hvd.Sum), *results("push_pull", mine, average=False)):
                same(got, all_ranks.sum(0).to(dtype))
            for got in results("reducescatter", mine, op=hvd.Sum):
                same(got, rows.sum(0).to(dtype).tensor_split(size)[rank])


def check_operators(rank, size):
    mine, all_ranks = values(rank, 7), everyone(size, 7)
    wanted = {hvd.Average: all_ranks.mean(0), hvd.Min: all_ranks.amin(0), hvd.Max: all_ranks.amax(0), hvd.Product: all_ranks.prod(0)}
    for op, want in wanted.items():
        close(hvd.allreduce(mine, op=op), want)
    for got in (hvd.allreduce(mine), hvd.allreduce(mine, True), hvd.push_pull(mine), hvd.push_pull(mine, is_average=True)):
        close(got, all_ranks.mean(0))
    for got in (hvd.allreduce(mine, average=False), hvd.push_pull_inplace(mine.clone(), name="p", is_average=False, priority=rank)):
        same(got, all_ranks.sum(0))
    same(hvd.allreduce(mine, op=hvd.Sum, prescale_factor=0.5, postscale_factor=torch.tensor(6)), all_ranks.sum(0) * 3)
    close(hvd.reducescatter(mine, prescale_factor=2), all_ranks.mean(0).tensor_split(size)[rank] * 2)
    close(hvd.allreduce(torch.eye(size)[rank], op=hvd.Adasum), torch.ones(size))  # it adds what is orthogonal
    same(hvd.allreduce(torch.tensor([1.0001]), compression=hvd.Compression.fp16), torch.ones(1))
    same(hvd.allreduce(torch.tensor([70001]), op=hvd.Max, compression=hvd.Compression.fp16), torch.tensor([70001]))
    assert hvd.declare("p") == 0


def check_integers_round_toward_zero(rank, size):
    mine = torch.tensor([120, -120, rank == 0, -(rank == 0)], dtype=torch.int8)
    for got in results("allreduce", mine):
        same(got, torch.tensor([120, -120, 0, 0], dtype=torch.int8))
    same(hvd.allreduce(torch.tensor(2**60 + 1)), torch.tensor(2**60 + 1))
    for got in results("reducescatter", torch.full((size,), -7), op=hvd.Sum, prescale_factor=0.5, postscale_factor=1.5):
        same(got, torch.tensor([int(-3 * size * 1.5)]))
    with pytest.raises(errors.MismatchError):
        hvd.allreduce(mine.long(), op=hvd.Sum if rank else hvd.Average)


def check_uneven_rows(rank, size):
    same(hvd.allgather(torch.full((rank, 2), rank)), torch.cat([torch.full((r, 2), r) for r in range(size)]))
    splits = [rank + to for to in range(size)]
    sent = torch.cat([torch.full((count,), 10 * rank + to) for to, count in enumerate(splits)])
    want = torch.cat([torch.full((r + rank,), 10 * r + rank) for r in range(size)]), torch.tensor(splits, dtype=torch.int32)
    for given in (splits, torch.tensor(splits)):
        for got in results("alltoall", sent, given):
            same(got, want)
    same(hvd.alltoall(torch.cat([sent, sent]), splits), want)  # rows beyond the splits stay behind
    same(hvd.alltoall_async(torch.zeros(size)).wait()[1], torch.ones(size, dtype=torch.int32))


def check_views(rank, size):
    views = [
        lambda x: x.real.contiguous().t(),
        lambda x: x[::2, 1:],
        lambda x: x[2:],
        lambda x: x.conj(),
        lambda x: x.conj().imag[:1, :1],  # contiguous, and negated only by a flag
        lambda x: x.view(2, 3, 2, 2).contiguous(memory_format=torch.channels_last),
    ]
    for view in views:
        all_ranks = [torch.complex(values(r, 6, 4), values(r, 6, 4) + 1) for r in range(size)]
        total = sum(view(x) for x in all_ranks)
        same(hvd.allreduce(view(all_ranks[rank]), op=hvd.Sum), total)
        same(hvd.allgather(view(all_ranks[rank])), torch.cat([view(x) for x in all_ranks]))
        for reduce in (lambda x: hvd.allreduce_(x, op=hvd.Sum), lambda x: hvd.grouped_allreduce_([x], op=hvd.Sum)):
            reduce(mine := view(all_ranks[rank].clone()))
            same(mine, total)
    whole = torch.full((4,), float(rank))
    hvd.broadcast_(whole[::2], 1)
    assert whole.tolist() == [1, rank, 1, rank]
    same(hvd.allreduce(torch.ones(1).expand(3, 2), op=hvd.Sum), torch.full((3, 2), float(size)))
    leaf = torch.full((2, 3), float(rank)).t().requires_grad_()
    assert hvd.broadcast_(leaf, 1).is_leaf
    same(leaf.detach(), torch.ones(3, 2))


def check_groups_of_mixed_dtypes(rank, size):
    layouts = [((5, 2), torch.float32), ((3,), torch.int64), ((0,), torch.float32), ((4,), torch.bfloat16), ((7,), torch.float32)]
    totals = [everyone(size, *shape, dtype=dtype).sum(0) for shape, dtype in layouts]

    def mine():
        return [values(rank, *shape, dtype=dtype) for shape, dtype in layouts]

    same(hvd.grouped_allreduce(mine(), op=hvd.Sum), totals)
    same(hvd.grouped_allreduce_async(mine(), name="g", op=hvd.Sum).wait(60), totals)
    hvd.synchronize(hvd.grouped_allreduce_async_(given := mine(), op=hvd.Sum))
    same(given, totals)
    shares = [total.tensor_split(size)[rank] for total in totals]
    same([hvd.grouped_reducescatter(mine(), op=hvd.Sum), hvd.grouped_reducescatter_async(mine(), op=hvd.Sum).wait()], [shares] * 2)
    gathered = [everyone(size, *shape, dtype=dtype).flatten(0, 1) for shape, dtype in layouts]
    same([hvd.grouped_allgather(mine()), hvd.grouped_allgather_async(mine()).wait()], [gathered] * 2)
    twice = torch.ones(100_000)
    hvd.grouped_allreduce_([twice, twice], op=hvd.Sum)
    assert twice.eq(size).all()
    assert torch.cat(hvd.grouped_allreduce_([torch.ones(1) for _ in range(16385)], op=hvd.Sum)).eq(size).all()


def check_handles(rank, size):
    tensors = [torch.ones(2), torch.ones(2, dtype=torch.int32)]
    if rank == 0:
        handle = hvd.grouped_allreduce_async(tensors, name="late", op=hvd.Sum)
        assert not hvd.poll(handle)
        with pytest.raises(TimeoutError, match="late"):
            hvd.synchronize(handle, 0.01)
    hvd.barrier()
    if rank != 0:
        handle = hvd.grouped_allreduce_async(tensors, name="late", op=hvd.Sum)
    same(hvd.synchronize(handle), [tensor * size for tensor in tensors])
    assert hvd.poll(handle)


def check_sparse(rank, size):
    def dense(r):
        return values(r, 5, 2) * (torch.arange(5) < r)[:, None]

    total = sum(map(dense, range(size)))
    for dims in (1, 2):
        close(hvd.sparse_allreduce_async(dense(rank).to_sparse(dims), "s", hvd.Average)().to_dense(), total / size)
        same(hvd.synchronize(hvd.sparse_allreduce_async(dense(rank).to_sparse(dims), "s", hvd.Sum)).to_dense(), total)
    with pytest.raises(errors.MismatchError):
        hvd.sparse_allreduce_async(torch.ones(2 + rank).to_sparse(), "s", hvd.Sum)()


def check_process_sets(rank, size):
    others = hvd.add_process_set(range(1, size))
    mine = torch.tensor([float(rank)], requires_grad=True)
    if rank == 0:
        with pytest.raises(ValueError, match="not"):
            hvd.allreduce(mine, process_set=others)
        return
    same(hvd.allreduce(mine, process_set=others), torch.tensor([size / 2]))
    same(hvd.allgather(mine, process_set=others), torch.arange(1.0, size))
    same(got := hvd.broadcast(mine, 1, process_set=others), torch.ones(1))
    got.backward()
    assert mine.grad.item() == (rank == 1)
    with pytest.raises(ValueError, match="root rank 0 is not in"):
        hvd.broadcast(mine, 0, process_set=others)


def check_gradients(rank, size):
    def gradient(function, rows, divisor, local):
        """Compares with autograd's gradient of the sum of all ranks' losses, where local gives each rank's output."""
        inputs = [values(r, rows(r), 2).requires_grad_() for r in range(size)]
        outputs = [local(inputs, r) for r in range(size)]
        sum((y * y * values(9 + r, *y.shape)).sum() for r, y in enumerate(outputs)).backward()
        mine = inputs[rank].detach().requires_grad_()
        y = function(mine).mul_(1)  # a result may be changed in place
        (first,) = torch.autograd.grad((y * y * values(9 + rank, *y.shape)).sum(), mine, create_graph=True)
        close(first, (torch.zeros_like(mine) if inputs[rank].grad is None else inputs[rank].grad) / divisor)
        first.sum().backward()
        assert mine.grad.shape == mine.shape

    def five(_):
        return 5

    def share(xs, r):
        return sum(xs).tensor_split(size)[r]

    ints, splits = torch.ones(3, dtype=torch.int32), list(range(size))
    gradient(hvd.allreduce, five, 1, lambda xs, _: sum(xs) / size)
    gradient(lambda x: hvd.allreduce(x, op=hvd.Sum, prescale_factor=2, postscale_factor=3), five, 1, lambda xs, _: sum(xs) * 6)
    gradient(lambda x: hvd.allreduce(x, op=hvd.Sum, compression=hvd.Compression.fp16), five, 1, lambda xs, _: sum(xs))
    gradient(lambda x: hvd.grouped_allreduce([ints, x], name="g", op=hvd.Sum)[1], five, 1, lambda xs, _: sum(xs))
    gradient(lambda x: hvd.push_pull(x, False, "p"), five, 1, lambda xs, _: sum(xs))
    gradient(hvd.alltoall, lambda _: size, 1, lambda xs, r: torch.stack([x[r] for x in xs]))
    gradient(lambda x: hvd.alltoall(x, splits)[0], lambda _: sum(splits), 1, lambda xs, r: torch.cat([x.split(splits)[r] for x in xs]))
    # Horovod's conventions scale these.
    gradient(hvd.allgather, lambda r: r + 1, size, lambda xs, _: torch.cat(xs))
    gradient(lambda x: hvd.grouped_allgather([ints > 0, x, ints])[1], lambda r: r, size, lambda xs, _: torch.cat(xs))
    gradient(lambda x: hvd.broadcast(x, 1), five, size, lambda xs, _: xs[1])
    gradient(lambda x: hvd.reducescatter(x, op=hvd.Sum), five, 1 / size, share)
    gradient(lambda x: hvd.grouped_reducescatter([x], postscale_factor=2)[0], five, 1 / size, lambda xs, r: share(xs, r) * 2 / size)
    tracked = torch.ones(2, requires_grad=True)
    assert not hvd.allreduce_async(tracked).wait().requires_grad
    with torch.no_grad():
        assert not hvd.allreduce(tracked).requires_grad


def check_tensors_on_another_device(rank, size):
    """PyTorch's lazy device stands in for a GPU: its tensors have no memory that the host can read."""
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()

    def mine():
        return values(rank, size, 2).to("lazy")

    def expect(got, want):
        assert got.device.type == "lazy"
        same(got.cpu(), want)

    all_ranks = everyone(size, size, 2)
    total = all_ranks.sum(0)
    expect(hvd.allreduce(mine(), op=hvd.Sum), total)
    expect(hvd.allgather(mine()), all_ranks.flatten(0, 1))
    expect(hvd.alltoall(mine()), all_ranks[:, rank])
    expect(hvd.grouped_reducescatter([torch.ones(3), mine()], op=hvd.Sum)[1], total[rank : rank + 1])
    hvd.synchronize(hvd.allreduce_async_(given := mine(), op=hvd.Sum))
    expect(given, total)
    hvd.broadcast_parameters([given := mine()], 1)
    expect(given, all_ranks[1])
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight := mine().requires_grad_()], 1), op=hvd.Sum)
    (weight * mine()).sum().backward()
    optimizer.synchronize()
    expect(weight.grad, total)


def check_bad_input(rank, size):
    x = torch.ones(4, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        halves, compressed = torch.ones(2, dtype=torch.complex32), x.to_sparse_csr()
    for call, kind, words in [
        (lambda: hvd.allreduce(x > 0, name="mask"), TypeError, "'mask' has dtype torch.bool"),
        (lambda: hvd.allgather(halves), ValueError, "dtype torch.complex32"),
        (lambda: hvd.allreduce([1.0]), TypeError, "is a list; want a torch.Tensor"),
        (lambda: hvd.allreduce(1.0, compression=hvd.Compression.fp16), TypeError, "is a float"),
        (lambda: hvd.allreduce(x.to_sparse()), ValueError, "sparse_coo"),
        (lambda: hvd.broadcast_(compressed, 0), ValueError, "sparse_csr"),
        (lambda: hvd.allreduce(x.to("meta")), ValueError, "meta device"),
        (lambda: hvd.allreduce_(x[:1].expand(3, 2)), ValueError, r"expanded \(strides \(0, 1\)\)"),
        (lambda: hvd.allreduce(x, average=True, op=hvd.Sum), ValueError, "both op and average"),
        (lambda: hvd.allreduce(x, hvd.Sum), TypeError, "by keyword"),
        (lambda: hvd.allreduce(x, op="sum"), TypeError, "the op is 'sum'"),
        (lambda: hvd.push_pull(x, True, is_average=False), ValueError, "both average and is_average"),
        (lambda: hvd.broadcast(x, size), ValueError, f"{size}"),
        (lambda: hvd.alltoall(x, [0.5] * size), TypeError, "want an integer"),
        (lambda: hvd.alltoall(x, [9] * size), ValueError, "splits"),
        (lambda: hvd.alltoall(x, [4]), ValueError, "splits"),
        (lambda: hvd.grouped_allreduce([]), ValueError, "no tensors"),
        (lambda: hvd.grouped_allreduce(x), TypeError, "want a list"),
        (lambda: hvd.grouped_allreduce([x, x > 0]), TypeError, "torch.bool"),
        (lambda: hvd.sparse_allreduce_async(x, "s", hvd.Sum), ValueError, "not a sparse"),
        (lambda: hvd.sparse_allreduce_async(x.to_sparse(), "s", hvd.Max), ValueError, "want Sum or Average"),
        (lambda: hvd.allreduce(torch.ones(2, 3) if rank else torch.ones(3, 2), name="w"), hvd.HorovodInternalError, r"w.*3.+2"),
        (lambda: hvd.allreduce(x.double() if rank else x), hvd.HorovodInternalError, "float64"),
        (lambda: hvd.push_pull(x, version=rank), hvd.HorovodInternalError, "version"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    same(hvd.allreduce(x, op=hvd.Sum), x * size)


def check_batch_norm(rank, size):
    for shape, options, lengths in [
        ((3, 2, 2), {}, range(2, size + 2)),
        ((3,), {"momentum": None}, range(0, 2 * size, 2)),
        ((3, 4), {"affine": False, "track_running_stats": False}, [1] * size),
    ]:
        torch.manual_seed(0)
        whole = (torch.nn.BatchNorm2d if len(shape) == 3 else torch.nn.BatchNorm1d)(3, **options).double()
        for parameter in whole.parameters():
            torch.nn.init.normal_(parameter)
        layer = hvd.SyncBatchNorm(3, **options)
        layer.load_state_dict(whole.state_dict())
        for training in (True, True, False):
            x, weights = (torch.randn(sum(lengths), *shape) + 300).double().requires_grad_(), torch.randn(sum(lengths), *shape)
            want = whole.train(training)(x)
            (want * weights).sum().backward()
            mine = x.detach().float().split(list(lengths))[rank].requires_grad_()
            got = layer.train(training)(mine)
            (got * weights.split(list(lengths))[rank]).sum().backward()
            pairs = [(got, want.split(list(lengths))[rank]), (mine.grad, x.grad.split(list(lengths))[rank])]
            pairs += [(hvd.allreduce(p.grad, op=hvd.Sum), q.grad) for p, q in zip(layer.parameters(), whole.parameters(), strict=True)]
            for ours, theirs in [*pairs, *zip(layer.buffers(), whole.buffers(), strict=True)]:
                torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3, check_dtype=False)
    assert hvd.SyncBatchNorm(3)(torch.randn(2, 3).bfloat16()).dtype is torch.bfloat16
    with pytest.raises(ValueError, match=r"shape \(2, 4\); want \(batch, 3"):
        layer(torch.ones(2, 4))
    with pytest.raises(ValueError, match="1 values for each channel"):
        layer(torch.ones(int(rank == 0), 3))


CHECKS = torch_checks.names(globals())


@pytest.fixture(scope="module")
def outcomes(ranks):
    return ranks(3, torch_checks.run_all, __name__, CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_three_ranks(outcomes, name):
    torch_checks.expect_passed(outcomes, name)
