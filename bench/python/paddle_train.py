"""Trains on Paddle's parameter server, with one server and two trainers. bench/internal/training writes the examples and runs it.

Each trainer prints Paddle's version, and when it began and ended. The vectors or the test logits go to the file `result`.
"""

import argparse
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.distributed import fleet

TRAINERS, SERVER_PORT = 2, 7100
DIM, WINDOW, TARGETS, COLUMNS = 100, 10, 6, 39


def embed(ids: Any, name: str, rows: int, dim: int, scale: float) -> Any:
    init = paddle.ParamAttr(name=name, initializer=paddle.nn.initializer.Uniform(-scale, scale))
    return paddle.static.nn.embedding(ids, size=[rows, dim], is_sparse=True, padding_idx=0, param_attr=init)


class Words:
    """Skip-gram, in which the words of a window share their negatives. Id 0 pads a window."""

    def __init__(self, rows: int) -> None:
        self.rows, self.dim, self.scales = rows, DIM, {"vectors": 1 / DIM, "contexts": 0.0}
        weight = paddle.static.data("weight", [-1, 1], "float32")
        window, targets = paddle.static.data("window", [-1, WINDOW], "int64"), paddle.static.data("targets", [-1, TARGETS], "int64")
        self.inputs, self.fade = [weight, window, targets], weight.unsqueeze(2)
        self.output = embed(window, "vectors", rows, DIM, 1 / DIM)
        self.logits = paddle.matmul(self.output, embed(targets, "contexts", rows, DIM, 0.0), transpose_y=True)
        self.labels = paddle.assign(np.eye(1, TARGETS, dtype=np.float32))

    def finish(self, run: Any, folder: Path) -> None:
        ids = np.resize(np.arange(1, self.rows), (self.rows // WINDOW + 1, WINDOW))
        vectors = run(window=ids, targets=np.ones((len(ids), TARGETS), np.int64)).reshape(-1, DIM)
        words = (folder / "words").read_text().split()
        with open(folder / "result", "w") as out:
            print(len(words), DIM, file=out)
            for word, vector in zip(words, vectors.tolist(), strict=False):
                print(word, *(f"{x:.5f}" for x in vector), file=out)


class Clicks:
    """Logistic regression on one id for each column."""

    def __init__(self, rows: int) -> None:
        self.dim, self.scales = 1, {"weights": 0.0}
        self.fade = paddle.static.data("weight", [-1, 1], "float32")
        self.labels, ids = paddle.static.data("label", [-1, 1], "float32"), paddle.static.data("ids", [-1, COLUMNS], "int64")
        self.inputs = [self.fade, self.labels, ids]
        self.output = self.logits = paddle.sum(embed(ids, "weights", rows, 1, 0.0), axis=1)

    def finish(self, run: Any, folder: Path) -> None:
        ids = np.loadtxt(folder / "test", np.int64, usecols=range(-COLUMNS, 0))
        logits = [run(ids=some, label=np.zeros((len(some), 1), np.float32)) for some in np.array_split(ids, 50)]
        np.savetxt(folder / "result", np.concatenate(logits))


def join(rank: int) -> None:
    os.environ.update(
        TRAINING_ROLE="TRAINER" if rank < TRAINERS else "PSERVER",
        PADDLE_PSERVERS_IP_PORT_LIST=f"127.0.0.1:{SERVER_PORT}",
        PADDLE_TRAINERS_NUM=str(TRAINERS),
        PADDLE_TRAINER_ID=str(rank % TRAINERS),
        POD_IP="127.0.0.1",
        PADDLE_PORT=str(SERVER_PORT),
        PADDLE_WITH_GLOO="1",
        PADDLE_GLOO_RENDEZVOUS="3",
        PADDLE_GLOO_HTTP_ENDPOINT=f"127.0.0.1:{SERVER_PORT + 1}",
        GLOO_SOCKET_IFNAME="lo",
    )
    paddle.enable_static()
    fleet.init()


def distribute(model: Words | Clicks, args: argparse.Namespace) -> None:
    # The gradient of the log loss is worked out here, which spares Paddle the loss itself. The weight lets the rate fall.
    slopes = (paddle.nn.functional.sigmoid(model.logits) - model.labels) * model.fade
    slopes.stop_gradient = True
    loss = paddle.sum(slopes * model.logits)

    strategy = fleet.DistributedStrategy()
    strategy.a_sync, strategy.a_sync_configs = True, {"k_steps": args.geo_steps}
    if not args.geo_steps:
        loss /= args.batch  # since the push multiplies by it
        tables: dict[str, object] = {"use_cvm": False}
        for name, scale in model.scales.items():
            rule = {"sparse_optimizer": args.rule, "sparse_learning_rate": args.rate, "sparse_initial_range": scale}
            # A row's first value has a rule of its own.
            tables[name] = {prefix + key: value for prefix in ("embed_", "embedx_") for key, value in rule.items()} | {
                "sparse_accessor_class": "DownpourSparseValueAccessor",
                "sparse_shard_num": 10,
                "sparse_embedx_dim": model.dim - 1,
                "sparse_embedx_threshold": 0,
            }
        strategy.fleet_desc_configs = tables
    fleet.distributed_optimizer(paddle.optimizer.SGD(args.rate), strategy).minimize(loss)


def play(args: argparse.Namespace, rank: int) -> None:
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Paddle logs to both
    join(rank)
    model = Words(args.rows) if args.model == "words" else Clicks(args.rows)
    distribute(model, args)
    if rank == TRAINERS:
        fleet.init_server()
        fleet.run_server()
        return

    executor, program = paddle.static.Executor(paddle.CPUPlace()), paddle.static.default_main_program()
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    dataset = paddle.distributed.QueueDataset()
    dataset.init(batch_size=args.batch, thread_num=1, use_var=model.inputs, pipe_command="cat")
    dataset.set_filelist([str(args.folder / f"part{rank}")])
    fleet.barrier_worker()
    began = time.time()
    executor.train_from_dataset(program, dataset)
    print(paddle.__version__, began, time.time(), file=results)
    fleet.barrier_worker()

    def run(**feed: Any) -> Any:
        feed["weight"] = np.zeros((len(next(iter(feed.values()))), 1), np.float32)  # so nothing is learned
        return executor.run(program, feed, [model.output])[0]

    if rank > 0:
        signal.pause()
    model.finish(run, args.folder)
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=["words", "clicks"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--geo-steps", type=int, default=0, help="0 is async")
    parser.add_argument("--rule", default="naive", help="the server's under async: naive, which is SGD, or adagrad")
    args = parser.parse_args()
    os.chdir(args.folder)  # Paddle leaves logs where it runs
    processes = [multiprocessing.get_context("fork").Process(target=play, args=(args, rank)) for rank in range(TRAINERS + 1)]
    for process in processes:
        process.start()
    # Only trainer 0 ends by itself, unless another fails.
    multiprocessing.connection.wait([process.sentinel for process in processes])
    processes[0].join(1)
    for process in processes:
        process.kill()
        process.join()
    sys.exit(processes[0].exitcode != 0)


if __name__ == "__main__":
    main()
