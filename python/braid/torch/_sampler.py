"""Divides what is left of an epoch among the ranks that are there."""

import itertools
import random
from collections.abc import Iterator, Sized

import torch.utils.data

from .._basics import rank, size


class ElasticSampler(torch.utils.data.Sampler[int]):
    """Is a DistributedSampler that, as a part of a TorchState, goes on after a reset with the samples not yet recorded.

    All ranks get as many samples, for which a few may be repeated. The order is Horovod's.
    """

    def __init__(self, dataset: Sized, shuffle: bool = True, seed: int = 0) -> None:
        self.dataset, self.shuffle, self.seed = dataset, shuffle, seed
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Starts an epoch afresh. Call it at the end of the one before, so that a reset does not call it again."""
        self.load_state_dict({"epoch": epoch, "processed_num": 0})

    def record_batch(self, batch_idx: int, batch_size: int) -> None:  # noqa: ARG002
        """Notes that every rank has trained on its next batch."""
        self.processed_num += batch_size * self.num_replicas

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch, self.processed_num = state_dict["epoch"], state_dict["processed_num"]
        self.reset()

    def reset(self) -> None:
        """Divides the samples that have not been recorded among the present ranks."""
        self.rank, self.num_replicas = rank(), size()
        order = list(range(len(self.dataset)))
        if self.shuffle:
            random.Random(self.seed + self.epoch).shuffle(order)
        self.remaining_indices = order[self.processed_num :]
        self.num_samples = -(-len(self.remaining_indices) // self.num_replicas)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        return itertools.islice(itertools.cycle(self.remaining_indices), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
