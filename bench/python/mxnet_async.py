"""A trainer on MXNet's dist_async store, with its scheduler and one server."""

import itertools
import os
import socket
import subprocess
import sys

import mxnet as mx
import numpy as np
import turns

KEYS = itertools.count()
TABLE = (turns.ROWS, turns.DIM)


class Dense(turns.Work):
    def __init__(self, size: str, way: str) -> None:
        self.grad, self.fused = turns.dense_grad(size), way != "push and pull"
        self.grads = [mx.nd.array(piece) for piece in turns.pieces(self.grad, way)]
        self.values = [mx.nd.zeros(grad.shape) for grad in self.grads]
        self.keys = [next(KEYS) for _ in self.grads]
        store.init(self.keys, self.values)

    def prepare(self) -> None:
        """The store receives into the array that was pushed, so the gradient is put there again."""
        for grad, values in zip(self.grads, self.values, strict=True):
            grad.copyto(values)
        mx.nd.waitall()

    def step(self) -> None:
        if self.fused:
            store.pushpull(self.keys, self.values, out=self.values)
        else:
            store.push(self.keys, self.values)
            store.pull(self.keys, out=self.values)
        mx.nd.waitall()

    def check(self) -> None:
        turns.check_dense(np.concatenate([values.asnumpy() for values in self.values]), self.grad, self.steps)


class Sparse(turns.Work):
    def __init__(self, path: str, _way: str) -> None:
        self.batches = turns.read_batches(path)
        self.key, self.rows = next(KEYS), mx.nd.sparse.zeros("row_sparse", TABLE)
        store.init(self.key, mx.nd.sparse.row_sparse_array((np.zeros(TABLE, np.float32), np.arange(turns.ROWS)), TABLE))

    def prepare(self) -> None:
        """The store takes only sorted, distinct ids, with their gradients summed. That work is not charged to it."""
        ids, counts = np.unique(self.batches[self.steps % len(self.batches)], return_counts=True)
        self.ids = mx.nd.array(ids, dtype=np.int64)
        self.grads = mx.nd.sparse.row_sparse_array((counts[:, None].astype(np.float32) * turns.ROW_GRAD, ids), TABLE)
        mx.nd.waitall()

    def step(self) -> None:
        store.row_sparse_pull(self.key, out=self.rows, row_ids=self.ids)
        self.rows.wait_to_read()
        store.push(self.key, self.grads)
        mx.nd.waitall()

    def check(self) -> None:
        turns.check_rows(self.rows.data.asnumpy(), self.ids.asnumpy(), self.batches, self.steps - 1)
        store.row_sparse_pull(self.key, out=self.rows, row_ids=mx.nd.arange(turns.ROWS, dtype=np.int64))
        turns.check_rows(self.rows.data.asnumpy(), np.arange(turns.ROWS), self.batches, self.steps)


with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
os.environ.update(
    DMLC_ROLE="worker",
    DMLC_NUM_SERVER="1",
    DMLC_NUM_WORKER="1",
    DMLC_PS_ROOT_URI="127.0.0.1",
    DMLC_PS_ROOT_PORT=str(port),
    DMLC_NODE_HOST="127.0.0.1",
)
# In these roles, the import serves.
for role in "scheduler", "server":
    subprocess.Popen([sys.executable, "-c", "import mxnet"], env={**os.environ, "DMLC_ROLE": role}, stdout=sys.stderr)
store = mx.kv.create("dist_async")
store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
turns.obey(mx.__version__, {"dense": Dense, "sparse": Sparse})
