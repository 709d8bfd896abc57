"""Each check_ function runs on all ranks, with the rank and the size."""

import copy
import functools
import gc
import time

import pytest

torch = pytest.importorskip("torch")

import torch_checks  # noqa: E402
from torch import nn  # noqa: E402

import braid.torch as hvd  # noqa: E402

SGD = functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.01)
Adam = functools.partial(torch.optim.Adam, lr=0.01)


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))


def loss_of(model, step, part=0, parts=1):
    """Returns the loss on a part of the step's batch."""
    batch = torch.randn(12, 6, generator=torch.Generator().manual_seed(step)).chunk(parts)[part]
    return (model(batch[:, :4]) - batch[:, 4:]).pow(2).mean()


def alike(model, reference, tolerance=1e-5):
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=0, atol=tolerance)


def plain_step(model, optimizer, loss, _):
    optimizer.zero_grad()
    loss(model).backward()
    optimizer.step()


def compare(make, step=plain_step, prepare=lambda _: None, tolerance=1e-5, steps=20, **options):
    """Trains on this rank's part of each batch, and a reference alone on all of it."""
    rank, size = hvd.rank(), hvd.size()
    model, reference = network(rank), network()
    hvd.broadcast_parameters(model.state_dict(), 0)
    prepare(model)
    prepare(reference)
    options = {name: option(model) if callable(option) else option for name, option in options.items()}
    optimizer, alone = hvd.DistributedOptimizer(make(model.parameters()), **options), make(reference.parameters())
    hvd.broadcast_optimizer_state(optimizer, 0)
    for i in range(steps):
        step(model, optimizer, functools.partial(loss_of, step=i, part=rank, parts=size), i)
        step(reference, alone, functools.partial(loss_of, step=i), i)
    alike(model, reference, tolerance)
    return model


def check_matches_one_process(_rank, _size):
    for make in (SGD, Adam):
        compare(make, named_parameters=lambda model: model.named_parameters())
    compare(SGD, gradient_predivide_factor=4)
    compare(SGD, num_groups=2)
    compare(SGD, groups=100)
    compare(SGD, groups=lambda model: [[model[4].bias, model[0].weight], list(model[2].parameters())])
    with pytest.raises(AssertionError, match="not close"):
        compare(SGD, compression=hvd.Compression.fp16, tolerance=1e-6)
    compare(SGD, compression=hvd.Compression.fp16, tolerance=2e-3, groups=2)


def check_accumulation(_rank, _size):
    def step(model, optimizer, loss, i):
        optimizer.zero_grad(set_to_none=i % 2 == 0)
        for _ in range(3 if i % 5 else 2):  # as at the end of an epoch
            (loss(model) / 3).backward()
        optimizer.step()

    compare(SGD, step, backward_passes_per_step=3)
    compare(SGD, step, backward_passes_per_step=3, groups=2)


def check_clipping(_rank, _size):
    def step(model, optimizer, loss, _):
        optimizer.zero_grad()
        loss(model).backward()
        getattr(optimizer, "synchronize", list)()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        with getattr(optimizer, "skip_synchronize", torch.no_grad)():
            optimizer.step()

    compare(SGD, step)


def check_closures(_rank, _size):
    def step(model, optimizer, loss, _):
        def closure():
            optimizer.zero_grad()
            (value := loss(model)).backward()
            return value

        assert optimizer.step(closure) > 0

    compare(SGD, step)
    compare(functools.partial(torch.optim.LBFGS, max_iter=4, line_search_fn="strong_wolfe"), step, steps=1, tolerance=1e-4)


def check_frozen_and_added_parameters(_rank, _size):
    def step(model, optimizer, loss, i):
        model[0].requires_grad_(5 <= i < 15)
        if i == 10:
            optimizer.add_param_group({"params": model[4].parameters()})
        model.zero_grad()
        plain_step(model, optimizer, loss, i)

    for groups in (None, 1):
        compare(lambda parameters: SGD(list(parameters)[:4]), step, lambda model: model[0].requires_grad_(False), groups=groups)


def check_schedulers_and_hooks(rank, size):
    for early in (True, False):
        model, reference, calls = network(), network(), []
        inner, alone = SGD(model.parameters()), SGD(reference.parameters())
        optimizer = None if early else hvd.DistributedOptimizer(inner)
        schedules = [torch.optim.lr_scheduler.StepLR(scheduled, 2) for scheduled in (optimizer or inner, alone)]
        optimizer = optimizer or hvd.DistributedOptimizer(inner)
        assert isinstance(optimizer, torch.optim.SGD)
        optimizer.register_step_post_hook(lambda *_, calls=calls: calls.append(1))
        for i in range(5):
            optimizer.load_state_dict(optimizer.state_dict())  # which replaces the groups that hold the rate
            plain_step(model, optimizer, functools.partial(loss_of, step=i, part=rank, parts=size), i)
            plain_step(reference, alone, functools.partial(loss_of, step=i), i)
            for schedule in schedules:
                schedule.step()
        alike(model, reference)
        assert len(calls) == 5


def check_exchange_overlaps_the_backward_pass(rank, size):
    """The pass stops at the first layer until the last layer's .grad has turned into the sum, in place."""
    first, last = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
    optimizer = hvd.DistributedOptimizer(SGD([first, last]), op=hvd.Sum)

    def wait_for_the_sum(_):
        deadline = time.monotonic() + 60
        while not last.grad.eq(sum(range(1, size + 1))).all():
            assert time.monotonic() < deadline, "the gradient was not exchanged during the backward pass"
            time.sleep(0.001)
        assert first.grad is None

    hidden = first * (rank + 1)
    hidden.register_hook(wait_for_the_sum)
    (hidden * last).sum().backward()
    optimizer.step()


def check_gradients_that_share_memory(_rank, size):
    a, b = nn.Parameter(torch.ones(300, 400)), nn.Parameter(torch.ones(400, 300))
    optimizer = hvd.DistributedOptimizer(SGD([a, b]), op=hvd.Sum)
    ((a.view(-1) + b.view(-1)) * 2).sum().backward()
    optimizer.synchronize()
    assert a.grad.eq(2 * size).all()
    assert b.grad.eq(2 * size).all()


def check_gradients_of_transposed_parameters(_rank, size):
    a, b = nn.Parameter(torch.ones(300, 300)), nn.Parameter(torch.ones(300, 300))
    optimizer = hvd.DistributedOptimizer(SGD([a, b]), op=hvd.Sum)
    (torch.ones(1, 300) @ (a.t() + b.t())).sum().backward()
    optimizer.synchronize()
    assert a.grad.data_ptr() != b.grad.data_ptr()
    assert a.grad.eq(size).all()
    assert b.grad.eq(size).all()


def check_namesakes_never_cross(rank, size):
    pair = [nn.Parameter(torch.zeros(2)) for _ in range(2)]
    optimizers = [hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=hvd.Sum) for weight in pair]
    (pair[0] + 2 * pair[1]).sum().backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    assert [weight[0].item() for weight in pair] == [-size, -2 * size]
    pair[rank % 2].sum().backward()
    errors = []
    for optimizer in optimizers:
        try:
            optimizer.step()
        except hvd.HorovodInternalError as error:
            errors.append(str(error))
    assert "give each model's named_parameters a prefix" in errors[0]


def check_changing_gradients_too_soon_is_refused(_rank, _size):
    model = network()
    optimizer = hvd.DistributedOptimizer(SGD(model.parameters()))
    loss_of(model, 0).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    with pytest.raises(AssertionError, match="before clipping"):
        optimizer.step()
    alike(model, network(), 0)


def check_a_grad_scaler_waits_by_itself(_rank, _size):
    def step(model, optimizer, loss, _):
        scaler = torch.amp.GradScaler("cpu")
        optimizer.zero_grad()
        scaler.scale(loss(model)).backward()
        scaler.step(optimizer)

    if hasattr(torch.amp, "GradScaler"):
        compare(SGD, step)


def check_unused_parameters(rank, size):
    for groups in (None, 1):
        weights = [nn.Parameter(torch.zeros(2)) for _ in range(size + 1)]
        optimizer = hvd.DistributedOptimizer(torch.optim.SGD(weights, 1), op=hvd.Sum, groups=groups)
        for _ in range(2):
            optimizer.zero_grad()
            weights[rank].sum().backward()
            optimizer.step()
        assert [weight[0].item() for weight in weights] == [-2] * size + [0]


def check_sparse_gradients(rank, size):
    plain = functools.partial(torch.optim.SGD, lr=0.1)
    for make, options in [(plain, {}), (plain, {"sparse_as_dense": True}), (plain, {"groups": 1}), (torch.optim.SparseAdam, {})]:
        torch.manual_seed(0)
        model = nn.ModuleList([nn.Embedding(9, 2, sparse=True), nn.Embedding(9, 2, sparse=True)])
        reference = copy.deepcopy(model)
        optimizer, alone = hvd.DistributedOptimizer(make(list(model.parameters())), **options), make(list(reference.parameters()))
        for i in range(3):

            def loss(tables, r, i=i):  # after the first step, only rank 0 uses the second table
                return sum(table(torch.tensor([r, i, i])).pow(2).sum() for table in tables[: 1 if i and r else 2])

            plain_step(model, optimizer, functools.partial(loss, r=rank), i)
            plain_step(reference, alone, lambda tables, loss=loss: sum(loss(tables, r) for r in range(size)) / size, i)
            assert model[1].weight.grad.is_sparse
        alike(model, reference)


def check_adasum_combines_steps(rank, _size):
    model, start, locals_ = network(), network(), [network(), network()]
    plain_step(model, hvd.DistributedOptimizer(Adam(model.parameters()), op=hvd.Adasum), functools.partial(loss_of, step=rank), 0)
    for r, local in enumerate(locals_):
        plain_step(local, Adam(local.parameters()), functools.partial(loss_of, step=r), 0)
    for got, before, *after in zip(*(m.parameters() for m in (model, start, *locals_)), strict=True):
        a, b = (moved - before for moved in after)
        dot = (a * b).sum()
        torch.testing.assert_close(got, before + (1 - dot / (2 * (a * a).sum())) * a + (1 - dot / (2 * (b * b).sum())) * b)


def check_join_with_uneven_data(rank, size):
    weight = nn.Parameter(torch.zeros(1))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1))
    for i in range(2 + 3 * rank):
        plain_step(weight, optimizer, torch.sum, i)
    hvd.broadcast_parameters([weight], hvd.join())
    assert weight.item() == -2 - 3 / size


def check_process_set(rank, _size):
    weight = nn.Parameter(torch.zeros(1))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), process_set=hvd.add_process_set([1]))
    plain_step(weight, optimizer, lambda w: w.sum() * (rank + 1), 0)
    assert weight.item() == -rank - 1


def check_broadcasts(rank, _size):
    def trained(seed, steps):
        model = nn.Sequential(network(seed), nn.BatchNorm1d(2))
        model.register_buffer("mask", torch.tensor([seed == 0, True]))
        model.tied = model[0][0].weight
        optimizer = torch.optim.Adam(model.parameters(), 0.01 * (seed + 1))
        for i in range(steps):
            plain_step(model, optimizer, functools.partial(loss_of, step=i), i)
        return model, optimizer

    for root in (0, 1):  # one that has no state yet, and one that has
        (model, optimizer), (want, wanted) = trained(rank, 2 * rank), trained(root, 2 * root)
        hvd.broadcast_parameters(model.state_dict(), root)
        hvd.broadcast_optimizer_state(optimizer, root)
        alike(model, want, 0)
        torch.testing.assert_close(optimizer.state_dict()["state"], wanted.state_dict()["state"], rtol=0, atol=0)
        assert optimizer.state_dict()["param_groups"] == wanted.state_dict()["param_groups"]
    hvd.broadcast_parameters((model := network(rank)).named_parameters(), 1)
    alike(model, network(1), 0)
    with pytest.raises(hvd.HorovodInternalError, match="head"):
        hvd.broadcast_parameters({"head": torch.ones(rank + 1)}, 0)
    with pytest.raises(ValueError, match="is a Linear"):
        hvd.broadcast_parameters(model, 0)


def check_guards(rank, _size):
    model = network()
    optimizer = hvd.DistributedOptimizer(SGD(model.parameters()), model.named_parameters())
    loss_of(model, 0).backward()
    with pytest.raises(AssertionError, match="zero_grad"):
        optimizer.zero_grad()
    with pytest.raises(AssertionError, match="call synchronize"), optimizer.skip_synchronize():
        optimizer.step()
    with pytest.raises(AssertionError, match=r"'4\.\w+' was computed more than backward_passes_per_step=1"):
        loss_of(model, 0).backward()
    optimizer.synchronize()
    with pytest.warns(UserWarning, match="skip_synchronize"):
        optimizer.step()
    with pytest.raises(TypeError, match="state_dict"):
        copy.deepcopy(optimizer)

    newer = hvd.DistributedOptimizer(SGD(model.parameters()))
    plain_step(model, newer, functools.partial(loss_of, step=0), 0)
    with pytest.raises(ValueError, match="taken over"):
        optimizer.step()
    del newer
    gc.collect()
    for _ in range(2):  # an optimizer that has gone exchanges nothing
        loss_of(model, 0).backward()

    weights = [nn.Parameter(torch.ones(1)) for _ in range(3)]
    optimizer = hvd.DistributedOptimizer(SGD(weights), [(name, weights[i]) for i, name in enumerate("acb" if rank else "abc")], groups=1)
    with pytest.raises(hvd.HorovodInternalError, match="version"):
        optimizer.step()

    for options, words in [
        ({"named_parameters": weights}, "something other than"),
        ({"named_parameters": [("w", weight) for weight in weights]}, r"\['w'\] more than once"),
        ({"named_parameters": [("w", weights[0])]}, r"lacks .* param_groups.0.1 of shape \(1,\)"),
        ({"backward_passes_per_step": 0}, "want 1 or more"),
        ({"gradient_predivide_factor": 2, "op": hvd.Sum}, "with Average"),
        ({"groups": 0}, "positive number"),
        ({"groups": weights}, "list of lists"),
        ({"groups": [weights, weights]}, "more than once"),
        ({"process_set": hvd.ProcessSet([0])}, "unknown"),
    ]:
        with pytest.raises(ValueError, match=words):
            hvd.DistributedOptimizer(SGD(weights), **options)


def check_forked_data_loader(rank, size):
    model, reference = network(), network()
    optimizer, alone = hvd.DistributedOptimizer(SGD(model.parameters())), SGD(reference.parameters())
    for _ in range(2):  # the second epoch forks between exchanges
        for step in torch.utils.data.DataLoader(range(4), None, num_workers=1, multiprocessing_context="fork"):
            plain_step(model, optimizer, functools.partial(loss_of, step=step, part=rank, parts=size), 0)
            plain_step(reference, alone, functools.partial(loss_of, step=step), 0)
    alike(model, reference)


CHECKS = torch_checks.names(globals())


@pytest.fixture(scope="module")
def outcomes(ranks):
    return ranks(2, torch_checks.run_all, __name__, CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_two_ranks(outcomes, name):
    torch_checks.expect_passed(outcomes, name)
