"""Trains a small transformer by DiLoCo to predict a text's next letter, and prints its loss on held-out text.

    braid run -n 2 -- python transformer.py CORPUS

Each trainer runs AdamW on its own copy. Wrapping that, and the barrier, are all that braid adds.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import braid.torch

BATCH, CONTEXT, WIDTH = 32, 16, 64


class Transformer(nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.symbols, self.places = nn.Embedding(symbols, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True, norm_first=True) for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, symbols))

    def forward(self, windows: Tensor) -> Tensor:
        """Returns the mean loss of predicting each symbol of the windows from those before it."""
        x = self.symbols(windows[:, :-1].long()) + self.places.weight
        future = torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1)
        for layer in self.layers:
            x = layer(x, future)
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), windows[:, 1:].flatten().long())


def read(path: Path) -> tuple[Tensor, Tensor, int]:
    """Returns windows to train on, held-out ones from all over the text, and the number of symbols."""
    text = path.read_bytes()
    alphabet = bytes(byte for byte in range(256) if byte in text)
    codes = np.frombuffer(text.translate(bytes.maketrans(alphabet, bytes(range(len(alphabet))))), np.uint8)
    if len(codes) < 100 * CONTEXT:
        raise SystemExit(f"{path} has {len(codes)} bytes; give a text of at least {100 * CONTEXT}")
    windows = torch.tensor(codes).unfold(0, CONTEXT + 1, CONTEXT + 1)
    held = torch.arange(len(windows)) % max(10, len(windows) // 1000) == 0
    return windows[~held], windows[held], len(alphabet)


def bigram_loss(train: Tensor, held: Tensor, symbols: int) -> float:
    """Returns the held-out loss of a table of how often each symbol follows each."""

    def pairs(windows: Tensor) -> Tensor:
        return (windows[:, :-1].int() * symbols + windows[:, 1:]).flatten()

    counts = torch.bincount(pairs(train), minlength=symbols**2).view(symbols, symbols) + 1
    return -(counts / counts.sum(1, keepdim=True)).log().flatten()[pairs(held).long()].mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--steps", type=int, default=2000, help="of each trainer")
    parser.add_argument("--round", type=int, default=20, help="steps between rounds")
    args = parser.parse_args()
    train, held, symbols = read(args.corpus)
    torch.manual_seed(int(os.environ.get("BRAID_RANK", "0")))  # each trainer draws its own batches

    model = Transformer(symbols)
    outer = braid.optim.Momentum(rate=0.8, momentum=0.5, nesterov=True)  # the default is too bold for two trainers here
    optimizer = braid.torch.DiLoCoOptimizer(torch.optim.AdamW(model.parameters(), lr=0.005), model, steps=args.round, outer=outer)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
    for _ in range(args.steps):
        optimizer.zero_grad()
        model(train[torch.randint(len(train), (BATCH,))]).backward()
        optimizer.step()
        scheduler.step()
    optimizer.barrier()
    with torch.no_grad():
        print(f"held-out loss {model(held):.4f}, against {bigram_loss(train, held, symbols):.4f} for bigrams, in nats a letter")


if __name__ == "__main__":
    main()
