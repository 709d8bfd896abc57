"""Trains a wide-and-deep click model whose tables live on the shards, and prints its AUC on a test file.

    braid run -n 2 -- python clicks.py TRAIN TEST

A .csv file is laid out as the Adult set is, with a header and the label last. A .tsv file is laid out as
Criteo's is, with the label first. No vocabulary is built: a feature's id is the hash of its cell as written.
"""

import argparse
import csv
import functools
import hashlib
import math
import os
from pathlib import Path

import torch
from torch import Tensor, nn

import braid
import braid.torch
from braid.optim import Adagrad
from braid.sparse import Normal

BATCH, CHUNK, DIM = 128, 2048, 8
LABELS = {"0": False, "1": True, "<=50K": False, ">50K": True}


@functools.lru_cache(1 << 16)
def feature(column: int, value: str) -> int:
    if value.isdecimal() and len(value) < 8 and int(value) > 2:  # a count, and not one of Criteo's 8-digit hashes
        value = f"bucket {int(math.log(int(value)) ** 2)}"
    return int.from_bytes(hashlib.blake2b(f"{column} {value}".encode(), digest_size=8).digest(), "little", signed=True)


def read(path: Path) -> tuple[Tensor, Tensor]:
    """Returns each row's ids, and whether it is positive."""
    tabs = path.suffix.lower() == ".tsv"
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [[cell.strip() for cell in row] for row in csv.reader(file, delimiter="\t" if tabs else ",", skipinitialspace=True)]
    except (OSError, UnicodeError, csv.Error) as error:
        raise SystemExit(f"{path}: {error}; want a CSV or TSV file in UTF-8") from None
    rows = [row if tabs else [row[-1], *row[:-1]] for row in lines if any(row)]
    if rows and not tabs and rows[0][0] not in LABELS:
        del rows[0]  # the header
    for row in rows:
        if row[0] not in LABELS or len(row) != len(rows[0]):
            raise SystemExit(f"{path} has the row {row}; want {len(rows[0])} cells, and a label of {', '.join(LABELS)}")
    labels = torch.tensor([LABELS[row[0]] for row in rows])
    if labels.all() or not labels.any():
        raise SystemExit(f"{path} needs both positive rows, labelled 1 or >50K, and others")
    return torch.tensor([[feature(*cell) for cell in enumerate(row[1:])] for row in rows]), labels


class WideAndDeep(nn.Module):
    def __init__(self, communicator: braid.Communicator, columns: int) -> None:
        super().__init__()
        self.wide = braid.torch.EmbeddingBag(communicator, "wide", 1, Adagrad(rate=0.2, accumulator=1e-3), mode="sum", init=None)
        self.deep = braid.torch.Embedding(communicator, "deep", DIM, Adagrad(rate=0.05, accumulator=1e-3), init=Normal(std=0.01))
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(columns * DIM, 32), nn.ReLU(), nn.Linear(32, 1))

    def prefetch(self, ids: Tensor) -> None:
        self.wide.prefetch(ids)
        self.deep.prefetch(ids)

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.wide(ids) + self.layers(self.deep(ids))
        return logits.squeeze(1)


def auc(scores: Tensor, labels: Tensor) -> float:
    """Returns how often a positive row outscores a negative one. A tie counts half."""
    positive, negative = scores[labels], scores[~labels].sort().values
    beaten = torch.searchsorted(negative, positive) + torch.searchsorted(negative, positive, right=True)
    return beaten.double().mean().item() / (2 * len(negative))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    (ids, labels), (test_ids, test_labels) = read(args.train), read(args.test)
    chunks = torch.split(torch.arange(len(ids)), CHUNK)

    with braid.Communicator(job="clicks", min_trainers=int(os.environ.get("BRAID_SIZE", "1")), max_merge=1) as communicator:
        model = WideAndDeep(communicator, ids.shape[1])
        optimizer = braid.torch.AsyncOptimizer(braid.optim.Adam(rate=0.002), model, communicator=communicator)
        # The job leases the chunks, so a faster trainer takes more, and those of one that dies are done again.
        for chunk in communicator.data("rows", args.epochs * len(chunks)):
            rows = chunks[chunk % len(chunks)]
            batches = torch.split(rows[torch.randperm(len(rows))], BATCH)
            for i, batch in enumerate(batches):
                if i + 1 < len(batches):
                    model.prefetch(ids[batches[i + 1]])
                optimizer.zero_grad()
                loss = nn.functional.binary_cross_entropy_with_logits(model(ids[batch]), labels[batch].float())
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
        optimizer.barrier()
        with torch.no_grad():
            print(f"test AUC {auc(model(test_ids), test_labels):.4f}")


if __name__ == "__main__":
    main()
