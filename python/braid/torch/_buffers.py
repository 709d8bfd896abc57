"""Shares a model's floating buffers, such as BatchNorm's statistics."""

from collections.abc import Callable

import torch

from .._communicator import Communicator
from ..modes import Async, Codecs
from ..optim import SGD
from ._model import on_host


class Buffer:
    """Stays local between barriers, since exchanges add and extrapolate movement, which could make a variance negative."""

    def __init__(self, communicator: Communicator, name: str, find: Callable[[], torch.Tensor]) -> None:
        self._find = find
        self._job = on_host(find()).clone()
        self._variable = communicator.dense(name, self._job.numpy(), SGD(rate=1), mode=Async(), compression=Codecs())

    def read(self) -> None:
        """Takes the job's values, if they have changed."""
        job = torch.from_numpy(self._variable.pull())
        if not torch.equal(job, self._job):
            self._find().detach().copy_(job)
            self._job = job

    def prepare(self, trainers: int) -> Callable[[], None]:
        """Returns a push that makes the job's values the mean of the trainers', if all prepare theirs before any pushes."""
        self._job = torch.from_numpy(self._variable.pull())
        share = (self._job - on_host(self._find())) / trainers
        return lambda: self._variable.push(share.numpy())

    def settle(self) -> None:
        """Takes the job's values, even if they have not changed."""
        self._job = on_host(self._find()).clone()
        self.read()


def declare(communicator: Communicator, buffers: dict[str, Callable[[], torch.Tensor]]) -> list[Buffer]:
    """Leaves out what the shards cannot hold: counters, and masks with infinities."""
    return [
        Buffer(communicator, name, find)
        for name, find in buffers.items()
        if (tensor := find()).is_floating_point() and tensor.layout == torch.strided and tensor.numel() and on_host(tensor).isfinite().all()
    ]


def average(communicator: Communicator, buffers: list[Buffer]) -> None:
    """Gives every trainer the mean. All call it right after a barrier."""
    if not buffers:
        return
    trainers = communicator.job()["trainers"]
    pushes = [buffer.prepare(trainers) for buffer in buffers]
    communicator.barrier("braid.torch: buffers read")
    for push in pushes:
        push()
    communicator.barrier("braid.torch: buffers pushed")
    for buffer in buffers:
        buffer.settle()
