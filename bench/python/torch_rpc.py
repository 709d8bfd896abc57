"""A parameter server on PyTorch RPC, and its trainer. Arguments: TensorPipe's transport, its channel, its threads, and a file to meet in.

The server holds plain tensors, indexes its table directly, and answers in TorchScript, without a copy or a lock.
"""

import os
import sys
import warnings
from typing import Any

import numpy as np
import torch
import turns
from torch import Tensor
from torch.distributed import rpc
from torch.distributed.rpc import RRef

warnings.simplefilter("ignore")  # RPC warns of its own use of Gloo, and TorchScript is deprecated


@torch.jit.script
def zeros(shape: list[int]) -> Tensor:
    return torch.zeros(shape)


@torch.jit.script
def push_pull(w: RRef[Tensor], grad: Tensor) -> Tensor:
    values: Tensor = w.local_value()
    return values.sub_(grad)


@torch.jit.script
def pull(table: RRef[Tensor], ids: Tensor) -> Tensor:
    return torch.index_select(table.local_value(), 0, ids)


@torch.jit.script
def push(table: RRef[Tensor], ids: Tensor, grads: Tensor) -> None:
    table.local_value().index_add_(0, ids, grads.neg_())  # with an alpha, it takes a far slower path


def dense_step(w: RRef[Tensor], grad: Tensor) -> Tensor:
    values: Tensor = rpc.rpc_sync("server", push_pull, (w, grad))
    return values


def sparse_step(table: RRef[Tensor], ids: Tensor, grads: Tensor) -> Tensor:
    rows: Tensor = rpc.rpc_sync("server", pull, (table, ids))
    rpc.rpc_sync("server", push, (table, ids, grads))
    return rows


def distinct_step(table: RRef[Tensor], ids: Tensor, grads: Tensor) -> Tensor:
    ids, places = map(torch.from_numpy, np.unique(ids.numpy(), return_inverse=True))
    return sparse_step(table, ids, torch.zeros(len(ids), turns.DIM).index_add_(0, places, grads)).index_select(0, places)


def remote_zeros(*shape: int) -> Any:
    return rpc.remote("server", zeros, (list(shape),))


class Dense(turns.Work):
    def __init__(self, size: str, way: str) -> None:
        self.grad = turns.dense_grad(size)
        self.call = torch.jit.script(dense_step) if way == "scripted caller" else dense_step
        self.arguments = [(remote_zeros(len(piece)), torch.tensor(piece)) for piece in turns.pieces(self.grad, way)]

    def step(self) -> None:
        if len(self.arguments) == 1:
            self.values = [self.call(*self.arguments[0])]
        else:
            self.values = torch.futures.wait_all([rpc.rpc_async("server", push_pull, each) for each in self.arguments])

    def check(self) -> None:
        turns.check_dense(torch.cat(self.values).numpy(), self.grad, self.steps)


class Sparse(turns.Work):
    def __init__(self, path: str, way: str) -> None:
        self.batches = turns.read_batches(path)
        self.ids = [torch.tensor(batch) for batch in self.batches]
        self.grads = torch.from_numpy(np.tile(turns.ROW_GRAD, (turns.BATCH_IDS, 1)))
        self.table = remote_zeros(turns.ROWS, turns.DIM)
        self.call: Any = {"plain": sparse_step, "scripted caller": torch.jit.script(sparse_step), "distinct ids": distinct_step}[way]

    def step(self) -> None:
        self.rows = self.call(self.table, self.ids[self.steps % len(self.ids)], self.grads)

    def check(self) -> None:
        turns.check_rows(self.rows.numpy(), self.batches[(self.steps - 1) % len(self.batches)], self.batches, self.steps - 1)
        turns.check_rows(self.table.to_here().numpy(), np.arange(turns.ROWS), self.batches, self.steps)


def main() -> None:
    transport, channel, threads, meeting = sys.argv[1:]
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{meeting}",
        num_worker_threads=int(threads),
        rpc_timeout=0,  # these processes are frozen between their turns
        _transports=[transport],
        _channels=[channel],
    )
    serves = os.fork() == 0
    rpc.init_rpc("server" if serves else "trainer", rank=int(serves), world_size=2, rpc_backend_options=options)  # type: ignore[no-untyped-call]
    if serves:
        rpc.shutdown()  # which waits for the trainer
    else:
        turns.obey(torch.__version__, {"dense": Dense, "sparse": Sparse})


if __name__ == "__main__":
    main()
