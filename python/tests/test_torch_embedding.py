"""Embedding and EmbeddingBag."""

import copy

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch_trainers import together  # noqa: E402

import braid  # noqa: E402
from braid.errors import InvalidError, RefusedError  # noqa: E402
from braid.optim import SGD, Adagrad  # noqa: E402
from braid.torch import AsyncOptimizer, DiLoCoOptimizer, Embedding, EmbeddingBag, GeoOptimizer  # noqa: E402

ROWS, DIM = 10, 3
ALL = torch.arange(ROWS)
IDS = torch.tensor([1, 2, 4, 2, 2, 9, 0, 4])


@pytest.fixture
def alone():
    with braid.Communicator(mode="sync") as communicator:
        yield communicator


def twin(kind, ours, **options):
    """Returns torch's module with the table's rows."""
    plain = kind(ROWS, DIM, **options)
    plain.weight.data = torch.from_numpy(ours.table.pull(ALL))
    return plain


def assert_same_rows(ours, plain):
    torch.testing.assert_close(torch.from_numpy(ours.table.pull(ALL)), plain.weight.data)


@pytest.mark.parametrize("mode", ["async", "sync", "geo"])
def test_two_uses_in_a_pass_are_one_update_as_in_torch(mode):
    with braid.Communicator(mode=mode) as communicator:
        ours = Embedding(communicator, "e", DIM, Adagrad(rate=0.5))
        plain = twin(nn.Embedding, ours)
        optimizer = torch.optim.Adagrad(plain.parameters(), lr=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            losses = [module(IDS.view(2, 4).t()).sin().sum() * module(torch.tensor(2, dtype=torch.int32)).sum() for module in (ours, plain)]
            torch.testing.assert_close(*losses)
            sum(losses).backward()
            optimizer.step()
            communicator.step()
            communicator.flush()
        assert_same_rows(ours, plain)
        assert communicator.ledger().accepted == 3


@pytest.mark.parametrize("padding_idx", [None, 2])
@pytest.mark.parametrize(("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False), ("max", False)])
def test_bags_are_torchs(alone, mode, weighted, padding_idx):
    forms = [
        (IDS, [0, 3, 3, 5], False),
        (IDS, [0, 3, 5, 8], True),
        (IDS.view(4, 2), None, False),
        (IDS[:1], [0, 1], False),
        (IDS[:0], [0, 0], False),
    ]
    for i, (ids, starts, last) in enumerate(forms):
        options = {"mode": mode, "include_last_offset": last, "padding_idx": padding_idx}
        ours = EmbeddingBag(alone, f"bag{i}", DIM, SGD(rate=1), **options)
        plain = twin(nn.EmbeddingBag, ours, **options)
        offsets = None if starts is None else torch.tensor(starts, dtype=torch.int32)
        weights = [torch.linspace(-1, 2, ids.numel()).view(ids.shape).requires_grad_() if weighted else None for _ in range(2)]
        got, want = ours(ids, offsets, weights[0]), plain(ids, offsets, weights[1])
        torch.testing.assert_close(got, want)
        (got.square().sum() + want.square().sum()).backward()
        torch.optim.SGD(plain.parameters(), lr=1).step()
        alone.step()
        assert_same_rows(ours, plain)
        if weighted:
            torch.testing.assert_close(weights[0].grad, weights[1].grad)


def test_ids_use_all_64_bits_and_padding_gets_no_row(alone):
    embedding = Embedding(alone, "e", 1, SGD(rate=1), init=braid.sparse.Constant(5), padding_idx=2**64 - 2)
    ids = torch.tensor([-1, -2, 2**62 + 1, 2**62])
    out = embedding(ids)
    assert out.flatten().tolist() == [5, 0, 5, 5]
    ids.zero_()  # the gradient is for the ids of the forward pass
    out.mul_(torch.tensor([[1], [2], [3], [4]])).sum().backward()
    embedding(torch.tensor(-2)).sum().backward()
    alone.step()
    assert dict(zip(*(part.flatten().tolist() for part in embedding.table.rows()), strict=True)) == {2**64 - 1: 4, 2**62 + 1: 2, 2**62: 1}


def test_only_a_backward_pass_into_an_unfrozen_table_pushes(alone):
    model = nn.Sequential(Embedding(alone, "e", DIM, SGD(rate=1)), nn.Linear(DIM, 1))
    for context in (torch.inference_mode, torch.no_grad):
        with context():
            assert not model[0](IDS).requires_grad
    torch.autograd.grad(model(IDS).sum(), model[1].weight)
    for thaw in (False, True, False):
        before = alone.ledger().accepted
        model.requires_grad_(thaw).eval()[1].requires_grad_()
        model(IDS).sum().backward()
        assert alone.ledger().accepted - before == thaw
    assert alone.ledger().accepted == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("kind", [Embedding, EmbeddingBag])
def test_rows_follow_the_models_dtype_and_device(alone, kind, dtype):
    module, ids = kind(alone, "e", 1, SGD(rate=1), init=None), torch.zeros(3001, 1, dtype=torch.int64)
    module(ids).sum().backward()
    out = nn.Sequential(module).to(dtype)(ids)
    assert out.dtype == dtype
    out.sum().backward()
    alone.step()
    assert module.table.pull([0]).item() == -6002  # repeats are summed in float32
    assert module.to("meta")(ids).device.type == "meta"


@pytest.mark.parametrize("kind", [Embedding, EmbeddingBag])
def test_a_prefetch_serves_the_next_call(kind):
    with braid.serve() as shard, braid.Communicator(shard.addr) as communicator:
        module, ids = kind(communicator, "e", 4096, SGD(rate=1), padding_idx=2), IDS.view(2, 4).t()
        module(ids)
        start = communicator.traffic()["bytes_received"]
        want = module(ids)
        fetch = communicator.traffic()["bytes_received"] - start
        module.prefetch(ids)
        for fetches in (2, 3):  # a prefetch that was not used would add one, here or later
            assert torch.equal(module(ids), want)
            assert round((communicator.traffic()["bytes_received"] - start) / fetch) == fetches


def test_two_sync_trainers_are_one_process_with_one_step_each():
    def fit(model, optimizer, part):
        for step in range(10):
            ids = torch.randint(ROWS, (8, 3), generator=torch.Generator().manual_seed(step))[part]
            optimizer.zero_grad()
            (model(ids) - ids[:, :1] / ROWS).square().mean().backward()
            optimizer.step()

    def train(rank, communicator):
        model = nn.Sequential(EmbeddingBag(communicator, "e", DIM, Adagrad(rate=0.1), init=braid.sparse.Constant(0.5)), copy.deepcopy(head))
        optimizer = AsyncOptimizer(torch.optim.Adagrad(model.parameters(), lr=0.1), model, communicator=communicator)
        fit(model, optimizer, slice(rank, None, 2))
        optimizer.barrier()
        assert_same_rows(model[0], plain[0])
        torch.testing.assert_close(model[1].state_dict(), plain[1].state_dict())
        return communicator.job()["step"]

    head = nn.Linear(DIM, 1)
    plain = nn.Sequential(nn.EmbeddingBag.from_pretrained(torch.full((ROWS, DIM), 0.5), freeze=False), copy.deepcopy(head))
    fit(plain, torch.optim.Adagrad(plain.parameters(), lr=0.1), slice(None))
    assert together(2, train, mode="sync") == [10, 10]


@pytest.mark.parametrize(
    ("wrapper", "mode"), [(GeoOptimizer, braid.Geo(5, max_steps=5)), (DiLoCoOptimizer, braid.DiLoCo(8)), (GeoOptimizer, "sync")]
)
def test_tables_train_beside_a_local_optimizer(wrapper, mode):
    def train(rank, communicator):
        model = nn.Sequential(Embedding(communicator, "e", DIM, SGD(rate=0.5), init=None), nn.Linear(DIM, 1))
        nn.init.constant_(model[1].weight, 0.5)
        optimizer = wrapper(torch.optim.SGD(model.parameters(), lr=0.01), model, communicator=communicator)
        for _ in range(200):
            optimizer.zero_grad()
            (model(ALL[rank::2]) - want[rank::2]).square().mean().backward()
            optimizer.step()
        optimizer.barrier()
        return model(ALL).detach()

    want = ALL.view(-1, 1) / 5 - 1
    first, second = together(2, train, mode=mode)
    assert torch.equal(first, second)
    torch.testing.assert_close(first, want, atol=0.2, rtol=0)


def test_a_reader_opens_a_table_by_name():
    with braid.serve() as shard, braid.Communicator(shard.addr) as c, braid.Communicator(shard.addr, read_only=True) as reader:
        trained = Embedding(c, "e", DIM, SGD(rate=1))
        trained(IDS).sum().backward()
        c.flush()
        served = Embedding(reader, "e")
        assert served.embedding_dim == DIM
        assert torch.equal(served(ALL), trained(ALL))
        assert not served(ALL).requires_grad


def test_a_table_that_nobody_steps_is_reported(alone):
    model = nn.Sequential(Embedding(alone, "e", DIM, SGD(rate=1)), nn.Linear(DIM, 1))
    optimizer = GeoOptimizer(torch.optim.SGD(model.parameters(), lr=1), model)
    with pytest.raises(InvalidError, match="give both the same"):
        model(IDS).sum().backward()
    optimizer.communicator.stop()
    for _ in range(99):
        model(IDS).sum().backward()
    with pytest.warns(UserWarning, match=r"call communicator\.step"):
        model(IDS).sum().backward()


def test_bad_arguments_are_named(alone):
    with pytest.raises(TypeError, match=r"want a braid\.Communicator"):
        Embedding(1000, 16)
    with pytest.raises(InvalidError, match="table_mode"):
        EmbeddingBag(alone, "e", DIM, SGD(rate=1), mode="async")
    with pytest.raises(InvalidError, match="padding_idx"):
        Embedding(alone, "e", DIM, SGD(rate=1), padding_idx=2**64)
    bag = EmbeddingBag(alone, "e", DIM, SGD(rate=1))
    with pytest.raises(TypeError, match=r"torch\.float32; want a tensor of integers"):
        bag(torch.zeros(2, 2))
    for offsets in ([1, 2], [0, 5, 2], [0, 9]):
        with pytest.raises(InvalidError, match="offsets"):
            bag(IDS, torch.tensor(offsets))
    with pytest.raises(RefusedError, match="NaN"):
        (bag(IDS.view(2, 4)) * torch.nan).sum().backward()
