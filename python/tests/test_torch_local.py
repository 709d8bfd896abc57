"""GeoOptimizer and DiLoCoOptimizer."""

import copy
import os
import pickle
import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch_trainers import together  # noqa: E402

import braid  # noqa: E402
from braid.errors import InvalidError, MismatchError, RefusedError  # noqa: E402
from braid.torch import DiLoCoOptimizer, GeoOptimizer  # noqa: E402


@pytest.fixture
def alone():
    with braid.Communicator() as communicator:
        yield communicator


@pytest.fixture
def pair():
    """Is two trainers of one job, for a test to drive in turn."""
    with braid.serve() as shard, braid.Communicator(shard.addr) as first, braid.Communicator(shard.addr) as second:
        yield first, second


def network():
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))


def batch(seed):
    x = torch.randn(32, 4, generator=torch.Generator().manual_seed(seed))
    return x, (x[:, :1] - x[:, 1:2]).tanh()


def learn(model, optimizer, seed):
    x, y = batch(seed)

    def closure():
        optimizer.zero_grad()
        loss = (model(x) - y).square().mean()
        loss.backward()
        return loss

    return optimizer.step(closure).item()


def move(optimizer, parameter, by):
    """Takes one step of SGD at a rate of 1."""
    parameter.grad = torch.zeros_like(parameter) - by
    optimizer.step()


def summing(parameter, communicator):
    return GeoOptimizer(torch.optim.SGD([parameter], lr=1), {"w": parameter}, steps=1, combine="sum", communicator=communicator)


@pytest.mark.parametrize("make", [lambda p: torch.optim.AdamW(p, lr=0.01), lambda p: torch.optim.LBFGS(p, lr=0.1, max_iter=2)])
def test_one_geo_trainer_is_plain_training(make):
    torch.manual_seed(0)
    plain = network()
    model = copy.deepcopy(plain)
    optimizers = make(plain.parameters()), GeoOptimizer(make(model.parameters()), model.named_parameters(), steps=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # a scheduler warns if it sees no step
        for net, optimizer in zip((plain, model), optimizers, strict=True):
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
            for step in range(8):
                learn(net, optimizer, step)
                scheduler.step()
                if step == 3:  # loading makes new groups, which the scheduler must still reach
                    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    optimizers[1].barrier()
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)
    assert optimizers[1].communicator.ledger().applied > 0
    optimizers[1].communicator.stop()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_diloco_takes_the_outer_step_by_hand(dtype):
    def train(rank, communicator):
        w = nn.Parameter(torch.full((3,), 8.0, dtype=dtype))
        outer = braid.optim.Momentum(rate=0.5, momentum=0.5, nesterov=True)
        optimizer = DiLoCoOptimizer(torch.optim.SGD([w], lr=1), steps=2, fragments=1, outer=outer, communicator=communicator)
        for _ in range(4):
            move(optimizer, w, 1 + 2 * rank)
        optimizer.barrier()
        return w.tolist()

    w, velocity, mean = 8.0, 0.0, (2 * 1 + 2 * 3) / 2
    for _ in range(2):
        velocity = 0.5 * velocity + mean
        w += 0.5 * (mean + 0.5 * velocity)
    assert together(2, train) == [[w] * 3] * 2


def test_a_joiner_takes_tied_frozen_and_strided_parameters_and_buffers(pair):
    def make():
        model = nn.Sequential(nn.Conv2d(3, 3, 2), nn.Conv2d(3, 3, 2), nn.BatchNorm2d(3), nn.Linear(2, 2).requires_grad_(False))
        model[1].weight = model[0].weight
        model[2].running_mean.normal_()
        model.scale = nn.Parameter(torch.randn(()))
        model.register_buffer("mask", torch.full((2,), -torch.inf))
        return model.to(memory_format=torch.channels_last)

    first, second = make(), make()
    want = copy.deepcopy(first.state_dict())
    for model, communicator in zip((first, second), pair, strict=True):
        GeoOptimizer(torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=1), model, communicator=communicator)
        torch.testing.assert_close(model.state_dict(), want, atol=0, rtol=0)
    assert second[1].weight is second[0].weight
    assert second[0].weight.is_contiguous(memory_format=torch.channels_last)
    assert {"0.weight", "1.weight", "3.weight", "2.running_var", "mask"} & set(pair[0].job()["variables"]) == {
        "0.weight",
        "3.weight",
        "2.running_var",
    }


def test_a_barrier_averages_buffers_exactly_even_under_compression():
    def train(rank, communicator):
        norm, seen = nn.BatchNorm1d(2), []
        optimizer = DiLoCoOptimizer(torch.optim.SGD(norm.parameters(), lr=1), norm, steps=1, communicator=communicator)
        for values in ([[0.001, 7.0], [0.003, 1.0]], [[0.002, 2.0], [0.002, 6.0]]):
            norm.running_var = torch.tensor(values[rank])
            for _ in range(3):
                optimizer.step()
            assert norm.running_var.tolist() == pytest.approx(values[rank])
            optimizer.barrier()
            seen.append(norm.running_var.tolist())
        return seen

    first, second = together(2, train, compression="int8")
    assert first == second
    np.testing.assert_allclose(first, [[0.002, 4], [0.002, 4]], atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_updates_too_fine_for_a_dtype_add_up(pair, dtype):
    fine, coarse = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2, dtype=dtype))
    mover, watcher = summing(fine, pair[0]), summing(coarse, pair[1])
    for _ in range(32):
        move(mover, fine, 2**-12)
        pair[0].flush()
        watcher.step()
        pair[1].flush()
    watcher.step()
    mover.refresh()
    assert fine.tolist() == coarse.tolist() == [1 + 2**-7] * 2


@pytest.mark.parametrize(
    "replace",
    [
        lambda w: setattr(w, "data", w.data.clone()),
        lambda w: setattr(w, "data", w.data.double()),
        lambda w: setattr(w, "data", w.data.bfloat16()),
        lambda w: w.share_memory_(),
    ],
)
def test_a_parameter_with_new_storage_stays_in_the_job(pair, replace):
    mine, other = nn.Parameter(torch.zeros(100_000)), nn.Parameter(torch.zeros(100_000))
    optimizers = summing(mine, pair[0]), summing(other, pair[1])
    move(optimizers[0], mine, 1)
    replace(mine)
    move(optimizers[0], mine, 2)
    move(optimizers[1], other, 4)
    for communicator in pair:
        communicator.flush()
    for optimizer in optimizers:
        optimizer.refresh()
    assert mine.unique().tolist() == other.unique().tolist() == [7]


def test_a_parameter_may_return_to_its_storage(alone):
    w = nn.Parameter(torch.zeros(2))
    optimizer, home = summing(w, alone), w.data
    w.data = home.clone()
    move(optimizer, w, 1)
    w.data = home
    move(optimizer, w, 2)
    optimizer.barrier()
    assert w.tolist() == [3, 3]


def test_a_view_of_a_flat_tensor_stays_one(alone):
    flat = torch.zeros(4)
    w = nn.Parameter(flat[:2])
    move(summing(w, alone), w, 1)
    assert flat.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("through_wrapper", [True, False])
def test_a_new_group_joins_the_job(pair, through_wrapper):
    heads, optimizers = [], []
    for rank, communicator in enumerate(pair):
        model = nn.Linear(1, 1)
        inner = torch.optim.SGD(model.parameters(), lr=1)
        optimizer = GeoOptimizer(inner, model, combine="sum", communicator=communicator)
        model.head = nn.Parameter(torch.full((2,), 10.0 + rank))
        (optimizer if through_wrapper else inner).add_param_group({"params": [model.head]})
        move(optimizer, model.head, 1)
        heads.append(model.head)
        optimizers.append(optimizer)
    for communicator in pair:
        communicator.flush()
    optimizers[0].refresh()
    assert heads[0].tolist() == heads[1].tolist() == [12, 12]
    assert "head" in pair[0].job()["variables"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_is_refused_and_undone(alone, dtype):
    w = nn.Parameter(torch.ones(2, dtype=dtype))
    optimizer = summing(w, alone)
    with pytest.raises(RefusedError, match='"w" is NaN'):
        move(optimizer, w, torch.nan)
    move(optimizer, w, 1)
    optimizer.barrier()
    assert w.tolist() == [2, 2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_refresh_shows_a_restored_checkpoint(alone, dtype, tmp_path):
    w = nn.Parameter(torch.zeros(2, dtype=dtype))
    optimizer = summing(w, alone)
    move(optimizer, w, 1)
    alone.save(tmp_path)
    move(optimizer, w, 2)
    alone.flush()
    alone.restore(tmp_path)
    optimizer.refresh()
    assert w.tolist() == [1, 1]
    move(optimizer, w, 4)
    optimizer.barrier()
    assert w.tolist() == [5, 5]


def test_the_communicators_mode_fills_in_the_settings():
    with braid.Communicator(mode=braid.DiLoCo(steps=1000, fragments=1, outer=braid.optim.SGD(rate=3))) as communicator:
        w = nn.Parameter(torch.zeros(1))
        optimizer = DiLoCoOptimizer(torch.optim.SGD([w], lr=1), steps=1, communicator=communicator)
        move(optimizer, w, 1)
        optimizer.barrier()
        assert w.item() == 3


def test_bad_arguments_are_named(alone):
    model = nn.Linear(2, 2)
    sgd = torch.optim.SGD(model.parameters(), lr=1)
    for error, words, arguments, settings in [
        (TypeError, "want a torch.optim optimizer", (model,), {}),
        (TypeError, "give the model second", (sgd,), {"named_parameters": model.named_parameters()}),
        (TypeError, "yields a str", (sgd, ["weight"]), {}),
        (TypeError, "want real values", (sgd, {"z": nn.Parameter(torch.zeros(1, dtype=torch.cfloat))}), {}),
        (InvalidError, "two tensors are named 'weight'", (sgd, [*model.named_parameters()] * 2), {}),
        (InvalidError, "share memory", (sgd, {"turned": nn.Parameter(model.weight.data.t())}), {}),
        (InvalidError, "job cannot change", (sgd,), {"communicator": alone, "job": "other"}),
        (InvalidError, "[sS]teps is -1", (sgd,), {"steps": -1}),
    ]:
        with pytest.raises(error, match=words):
            GeoOptimizer(*arguments, **settings)
    optimizer = GeoOptimizer(sgd, model, communicator=alone)
    with pytest.raises(TypeError, match="not yet wrapped"):
        DiLoCoOptimizer(optimizer)
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(optimizer)
    model.bias.data = torch.zeros(3)
    with pytest.raises(InvalidError, match="'bias' now has shape"):
        optimizer.step()


def test_a_process_joins_a_job_once_and_leaves_if_it_does_not_fit():
    def wrap(size):
        return GeoOptimizer(torch.optim.SGD([nn.Parameter(torch.zeros(size))], lr=1), seeds=shard.addr)

    with braid.serve() as shard:
        first = wrap(2)
        with pytest.raises(InvalidError, match=r"communicator=other\.communicator"):
            wrap(2)
        first.communicator.stop()
        with pytest.raises(MismatchError):
            wrap(3)
        last = wrap(2)
        assert last.communicator.job()["trainers"] == 1
        last.communicator.stop()


def train_and_exit(seeds):
    rank, results = int(os.environ["BRAID_RANK"]), {}
    torch.manual_seed(rank)
    for wrapper in (GeoOptimizer, DiLoCoOptimizer):
        model = network()
        optimizer = wrapper(torch.optim.Adam(model.parameters(), lr=0.01), model, steps=10, job=wrapper.__name__)
        for step in range(300 + 25 * rank):
            learn(model, optimizer, 2 * step + rank)
        optimizer.barrier()
        x, y = batch(9999)
        results[wrapper.__name__] = (
            nn.utils.parameters_to_vector(model.parameters()).tolist(),
            ((model(x) - y).square().mean() / y.var()).item(),
        )
    w = nn.Parameter(torch.zeros(1, dtype=torch.bfloat16))
    move(GeoOptimizer(torch.optim.SGD([w], lr=1), {"w": w}, combine="sum", seeds=seeds), w, 1 + rank)
    return results


def test_processes_end_with_one_model_and_flush_at_exit(ranks):
    with braid.serve() as shard:
        first, second = ranks(2, train_and_exit, shard.addr)
        with braid.Communicator(shard.addr, read_only=True) as reader:
            assert reader.dense("w").pull().tolist() == [3]
    assert first == second
    assert all(unexplained < 0.1 for _, unexplained in first.values())
