"""AsyncOptimizer."""

import copy
import os

import pytest
from conftest import full

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.optim import SGD, Adagrad, Adam, AdamW, lr_scheduler  # noqa: E402
from torch_trainers import together  # noqa: E402

import braid  # noqa: E402
from braid.errors import InvalidError, RefusedError  # noqa: E402
from braid.torch import AsyncOptimizer  # noqa: E402


@pytest.fixture
def alone():
    with braid.Communicator(mode="sync") as communicator:
        yield communicator


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))


def loss(model, seed, part=slice(None)):
    x = torch.randn(32, 4, generator=torch.Generator().manual_seed(seed))[part]
    return (model(x) - (x[:, :1] - x[:, 1:2]).tanh()).square().mean()


def learn(model, optimizer, steps, part=slice(None), scheduler=None):
    for step in steps:
        optimizer.zero_grad()
        loss(model, step, part).backward()
        optimizer.step()
        if scheduler:
            scheduler.step()


def warm_up_and_decay(optimizer):
    return lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 3, 0.5 ** (step // 8)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        lambda groups: SGD(groups, lr=0.1, weight_decay=0.1),
        lambda groups: SGD(groups, lr=0.05, momentum=0.8, nesterov=True, weight_decay=0.1),
        lambda groups: Adam(groups, lr=0.01, betas=(0.8, 0.9), eps=1e-3),
        lambda groups: AdamW(groups, lr=0.01, weight_decay=0.5),
        lambda groups: Adagrad(groups, lr=0.1, initial_accumulator_value=0.3, eps=1e-2),
    ],
)
def test_two_sync_trainers_are_one_process_with_groups_and_a_scheduler(make):
    def optimizer_of(model):
        return make([{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.02, "weight_decay": 0}])

    def train(rank, communicator):
        optimizer = optimizer_of(models[rank])
        if rank:  # either order works
            scheduler = warm_up_and_decay(optimizer)
        optimizer = AsyncOptimizer(optimizer, models[rank], mode=braid.Sync(), communicator=communicator)
        if not rank:
            scheduler = warm_up_and_decay(optimizer)
        learn(models[rank], optimizer, range(20), slice(rank, None, 2), scheduler)

    *models, plain = network(), network(), network()
    optimizer = optimizer_of(plain)
    learn(plain, optimizer, range(20), scheduler=warm_up_and_decay(optimizer))
    together(2, train)
    for model in models:
        torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)


def test_a_rule_takes_closures_hooks_groups_and_saved_rates(alone):
    model, plain, hooked = network(), network(), []
    ours = AsyncOptimizer(braid.optim.Momentum(rate=0.1), model[0].parameters(), communicator=alone)
    ours.register_step_post_hook(lambda *_: hooked.append(True))
    place = model[0].weight.data_ptr()
    for net, optimizer in ((model, ours), (plain, SGD(plain[0].parameters(), lr=0.1, momentum=0.9))):

        def closure(net=net):
            net.zero_grad()
            (value := loss(net, 0)).backward()
            return value

        before = loss(net, 0)
        with torch.no_grad():
            assert optimizer.step(closure) == before
        optimizer.add_param_group({"params": net[2].parameters(), "lr": 0.01})
        saved = optimizer.state_dict()
        saved["param_groups"][0]["lr"] = 0.03
        optimizer.load_state_dict(saved)
        learn(net, optimizer, range(3))
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=1e-6, rtol=0)
    assert len(hooked) == 4
    assert model[0].weight.data_ptr() == place


def test_any_dtype_layout_or_storage_follows_the_shards(alone):
    model = nn.ParameterDict(
        {
            "coarse": torch.ones(2, dtype=torch.bfloat16),
            "wide": torch.ones((), dtype=torch.float64),
            "turned": torch.ones(2, 3).t(),
            "moved": torch.ones(2),
            "sparse": torch.ones(2),
            "unused": torch.ones(2),
        }
    )
    optimizer = AsyncOptimizer(braid.optim.SGD(rate=2**-12), model, communicator=alone)
    model["moved"].data = model["moved"].data.clone()
    grads = {name: torch.arange(p.numel()).reshape(p.shape).to(p) + 1 for name, p in model.items() if name != "unused"}
    for name, grad in grads.items():
        model[name].grad = grad.to_sparse() if name == "sparse" else grad
    for _ in range(32):  # each step alone is too fine for bfloat16
        optimizer.step()
    torch.testing.assert_close(dict(model), {name: 1 - g / 128 for name, g in grads.items()} | {"unused": torch.ones(2)}, atol=0, rtol=0)


def test_a_reader_serves_the_model_with_its_frozen_parameters_and_buffers():
    def make():
        return nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.BatchNorm1d(4), nn.Linear(4, 1))

    model, served = make(), make().eval()
    with braid.serve() as shard, braid.Communicator(shard.addr) as c, braid.Communicator(shard.addr, read_only=True) as reader:
        optimizer = AsyncOptimizer(SGD(model[1:].parameters(), lr=0.1), model, communicator=c)
        follower = AsyncOptimizer(braid.optim.SGD(rate=0.1), served, communicator=reader)
        learn(model, optimizer, range(3))
        optimizer.barrier()
        assert loss(served, 0) != loss(model.eval(), 0)
        follower.refresh()
        assert loss(served, 0) == loss(model, 0)


class Custom(SGD):
    pass


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (torch.optim.RMSprop, "no rule for RMSprop"),
        (lambda p: Custom(p, lr=1), "no rule for Custom"),
        (lambda p: SGD(p, lr=1, momentum=0.9, dampening=0.1), "dampening=0.1"),
        (lambda p: SGD(p, lr=1, maximize=True), "maximize=True"),
        (lambda p: Adam(p, weight_decay=0.1), "use AdamW"),
        (lambda p: Adam(p, amsgrad=True), "amsgrad=True"),
        (lambda p: Adam(p, betas=(0.0, 0.9)), "betas="),
        (lambda p: AdamW(p, eps=0), "eps=0"),
        (lambda p: Adagrad(p, lr_decay=0.1), "lr_decay=0.1"),
        (lambda p: Adagrad([{"params": [next(p)]}, {"params": p, "weight_decay": 0.1}]), "weight_decay=0.1"),
    ],
)
def test_what_has_no_exact_rule_is_refused(alone, make, words):
    with pytest.raises(InvalidError, match=words):
        AsyncOptimizer(make(network().parameters()), communicator=alone)


@pytest.mark.parametrize("make", [Adam, Adagrad, lambda p: SGD(p, lr=0.1, momentum=0.9)])
def test_an_optimizers_state_is_refused(alone, make):
    model = network()
    used = make(model.parameters())
    learn(model, used, [0])
    with pytest.raises(InvalidError, match="has taken steps"):
        AsyncOptimizer(used, communicator=alone)
    with pytest.raises(InvalidError, match="has taken steps"):
        AsyncOptimizer(make(model.parameters()), communicator=alone).load_state_dict(used.state_dict())


def test_changes_that_cannot_reach_the_shards_are_refused(alone):
    model = network()
    optimizer = AsyncOptimizer(SGD(model.parameters(), lr=0.1, momentum=0.9), model, communicator=alone)
    model.load_state_dict(network(1).state_dict())
    with pytest.raises(InvalidError, match=r"'0\.weight' was changed in place"):
        optimizer.step()
    optimizer.refresh()
    optimizer.step()
    lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)
    with pytest.raises(InvalidError, match="cycle_momentum=False"):
        optimizer.step()


def test_a_refused_group_is_not_added_and_may_be_mended(alone):
    model = nn.Linear(1, 1)
    optimizer = AsyncOptimizer(braid.optim.SGD(rate=1), [model.weight], communicator=alone)
    with pytest.raises(InvalidError, match="can set only lr"):
        optimizer.add_param_group({"params": [model.bias], "weight_decay": 0.1})
    optimizer.add_param_group({"params": [model.bias]})
    model.bias.grad = model.bias.detach().clone()
    optimizer.step()
    assert model.bias.item() == 0


def test_a_nan_gradient_is_named_and_the_rest_of_the_step_stands(alone):
    model = nn.Linear(1, 1)
    before = copy.deepcopy(model)
    optimizer = AsyncOptimizer(braid.optim.SGD(rate=1), model, communicator=alone)
    model.weight.grad, model.bias.grad = torch.full((1, 1), torch.nan), torch.ones(1)
    with pytest.raises(RefusedError, match=r'"weight".*NaN'):
        optimizer.step()
    assert model.weight == before.weight
    assert model.bias == before.bias - 1


def train_in_each_mode():
    rank, results = int(os.environ["BRAID_RANK"]), {}
    for mode in (braid.Async(), braid.Bounded(staleness=2), braid.HalfAsync(quorum=1)):
        model = network(rank)
        optimizer = AsyncOptimizer(braid.optim.SGD(rate=0.02), model, mode=mode, job=mode.kind, max_merge=1)
        learn(model, optimizer, range(rank, 400 + 50 * rank, 2))
        optimizer.barrier()
        results[mode.kind] = nn.utils.parameters_to_vector(model.parameters()).tolist(), loss(model, 9999).item()
    return results


@full
def test_processes_converge_to_one_model(ranks):
    first, second = ranks(2, train_in_each_mode)
    assert first == second
    assert all(final < loss(network(), 9999) / 5 for _, final in first.values())
