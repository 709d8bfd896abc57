import copy
import itertools
import os
import runpy
import signal
import time
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from conftest import ROOT, full  # noqa: E402
from torch import nn  # noqa: E402

import braid.torch as hvd  # noqa: E402
from braid import errors  # noqa: E402

FASHION = Path("/usr/share/datasets/fashion-mnist")
needs_fashion = pytest.mark.skipif(not FASHION.exists(), reason="Debian's dataset-fashion-mnist is not installed")


def train_fashion(workers):
    """The first rank 0 dies in a backward pass. The others go on, and then wait for its replacement."""
    hvd.init()
    size, replacement = int(os.environ["BRAID_SIZE"]), os.environ["BRAID_RESTART"] != "0"
    doomed = os.environ["BRAID_RANK"] == "0" and not replacement
    load = runpy.run_path(str(ROOT / "examples/python/fashion.py"))["load"]
    images, labels = load(FASHION, "train")
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = hvd.DistributedOptimizer(torch.optim.Adam(model.parameters(), 0.003), model.named_parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.2)
    sampler = hvd.elastic.ElasticSampler(labels)
    state = hvd.elastic.TorchState(model, optimizer, sampler=sampler, schedule=schedule, step=0, seen=torch.zeros(len(labels)))
    starts, resets = [], []
    state.register_reset_callbacks([lambda: resets.append(hvd.size())])
    model[0].weight.register_hook(lambda _: os.kill(os.getpid(), signal.SIGKILL) if doomed and state.step == 47 else None)

    @hvd.elastic.run
    def train(state):
        starts.append((state.step, hvd.size()))
        while sampler.epoch < 2:
            forking = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
            for i, batch in enumerate(torch.utils.data.DataLoader(range(len(labels)), 100, sampler=sampler, **forking)):
                while state.step == 83 and hvd.size() < size:
                    state.check_host_updates()
                    time.sleep(0.01)
                nn.functional.cross_entropy(model(images[batch] / 255), labels[batch]).backward()
                optimizer.step()
                optimizer.zero_grad()
                state.seen[hvd.allgather(batch)] += 1
                sampler.record_batch(i, 100)
                state.step += 1
                if state.step % 10 == 0:
                    state.commit()
            schedule.step()
            sampler.set_epoch(sampler.epoch + 1)
        return optimizer.param_groups[0]["lr"]

    rate = train(state)
    images, labels = load(FASHION, "t10k")
    accuracy = (model(images / 255).argmax(1) == labels).float().mean().item()
    return starts, resets, (accuracy, rate, state.seen.long().bincount().tolist(), model[2].weight.tolist())


@needs_fashion
@pytest.mark.parametrize(("size", "workers"), [(2, 0), pytest.param(3, 0, marks=full), pytest.param(2, 2, marks=full)])
def test_a_job_loses_a_worker_and_gains_another(ranks, size, workers):
    newcomer, *survivors = ranks(size, train_fashion, workers, flags=["--elastic", "--restarts", 1])
    for starts, resets, outcome in survivors:
        assert starts[0] == (0, size)
        assert starts[1][0] == 40  # the last commit
        assert starts[-1] == newcomer[0][0]
        assert resets == [size for _, size in starts[1:]]
        assert outcome == newcomer[2]
    ((step, size_on_arrival),) = newcomer[0]
    assert 40 <= step <= 83
    assert size_on_arrival == size
    accuracy, rate, times_seen, _ = newcomer[2]
    assert accuracy > 0.84
    assert rate == pytest.approx(0.003 * 0.2**2)
    assert times_seen[:2] == [0, 0]
    assert times_seen[2] > 60000 - size  # the sampler repeats a few, to give all ranks as many


def recover_without_deaths():
    """A rank that raises RankLostError forms the group anew, which the other sees as a loss."""
    hvd.init()
    rank, seen = hvd.rank(), {}

    def story(name, fail):
        state, calls = hvd.elastic.ObjectState(log=[]), itertools.count()
        state.log = [f"start of {rank}"]
        seen[name] = hvd.elastic.run(lambda state: state.log if next(calls) else fail(state))(state)

    def one_commit_ahead(state):
        state.log.append("committed")
        state.commit()
        state.log.append(f"newer on {rank}")
        if rank == 0:
            raise errors.RankLostError("test")
        state.commit()

    def after_a_join(state):
        for _ in range(3 * (1 - rank)):
            state.commit()
        hvd.join()
        one_commit_ahead(state)

    def one_has_finished(state):
        state.log.append("not committed")
        if rank == 1:
            raise errors.RankLostError("test")

    def resized(state):
        state.log.append("not committed")
        raise errors.ResizedError("test")

    for fail in (one_commit_ahead, after_a_join, one_has_finished, resized):
        story(fail.__name__, fail)
    with pytest.raises(errors.MismatchError):
        story("mismatch", lambda _: hvd.allreduce(torch.ones(rank + 1)))
    return seen


def outlive_rank_0():
    """In a group of a fixed size, the replacement is rank 0 again."""
    del os.environ["BRAID_ELASTIC"]
    restart = os.environ.pop("BRAID_RESTART")  # ranks with different counts do not meet
    hvd.init()
    state = hvd.elastic.ObjectState(born=restart)

    @hvd.elastic.run
    def train(state):
        hvd.barrier()
        if hvd.rank() == 0 and restart == "0":
            os.kill(os.getpid(), signal.SIGKILL)
        return hvd.rank(), state.born

    return train(state)


def test_the_newest_commit_wins(ranks):
    newest = ["start of 0", "committed", "newer on 1"]
    want = {"one_commit_ahead": newest, "after_a_join": newest, "one_has_finished": newest[:1], "resized": [newest[0], "not committed"]}
    assert ranks(2, recover_without_deaths) == [want, want]


@full
def test_a_newcomer_never_wins_even_as_rank_0(ranks):
    assert ranks(2, outlive_rank_0, flags=["--elastic", "--restarts", 1]) == [(0, "0"), (1, "0")]


@pytest.fixture
def alone():
    hvd.init(rank=0, size=1)
    yield
    hvd.shutdown()


@pytest.mark.usefixtures("alone")
def test_a_commit_can_be_restored_again_and_again():
    model = nn.Linear(2, 1)
    optimizer = hvd.DistributedOptimizer(torch.optim.Adam(model.parameters()))
    state = hvd.elastic.TorchState(model, optimizer, log=[])

    def step():
        model(torch.ones(2)).backward()
        optimizer.step()
        state.log.append(1)
        return copy.deepcopy([model.state_dict(), optimizer.state_dict()["state"], state.log])

    step()
    state.commit()
    optimizer.zero_grad()
    want = step()
    for _ in range(2):
        state.model = None
        state.restore()
        assert state.model is model
        optimizer.zero_grad()
        torch.testing.assert_close(step(), want, rtol=0, atol=0)


@pytest.mark.usefixtures("alone")
def test_bad_states():
    with pytest.raises(ValueError, match=r"\['commit'\] of its own"):
        hvd.elastic.TorchState(commit=1)
    with pytest.raises(TypeError, match="is a dict; want a State"):
        hvd.elastic.run(len)({})
    with pytest.raises(NotImplementedError, match="needs a save method"):
        hvd.elastic.State().commit()


@pytest.mark.parametrize(("processed", "want"), [(0, [[0, 4], [1, 5], [2, 6], [3, 0]]), (6, [[6]] * 4), (8, [[]] * 4)])
def test_the_sampler_gives_all_ranks_as_many(monkeypatch, processed, want):
    monkeypatch.setattr("braid.torch._sampler.size", lambda: 4)
    for rank, indices in enumerate(want):
        monkeypatch.setattr("braid.torch._sampler.rank", lambda rank=rank: rank)
        sampler = hvd.elastic.ElasticSampler(range(7), shuffle=False)
        sampler.load_state_dict({"epoch": 0, "processed_num": processed})
        assert (list(sampler), len(sampler)) == (indices, len(indices))
