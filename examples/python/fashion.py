"""Trains a classifier of Fashion-MNIST in the Horovod style. The numbered lines are all that differs from one process.

braid run -n 2 -- python examples/python/fashion.py
"""

import argparse
import gzip
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import braid.torch as hvd


def load(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    def read(kind: str, header: int) -> Tensor:
        return torch.frombuffer(bytearray(gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())), dtype=torch.uint8)[header:]

    return read("images-idx3", 16).view(-1, 784), read("labels-idx1", 8).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="a folder with the four .gz files")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    if not (args.data / "train-images-idx3-ubyte.gz").exists():
        parser.error(f"Fashion-MNIST is not in {args.data}; install Debian's dataset-fashion-mnist, or pass --data")

    hvd.init()  # 1
    train = TensorDataset(*load(args.data, "train"))
    sampler = DistributedSampler[int](train, hvd.size(), hvd.rank())  # 2: each rank reads its share
    loader = DataLoader(train, batch_size=128, sampler=sampler)
    test_images, test_labels = load(args.data, "t10k")

    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = torch.optim.Adam(model.parameters())
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())  # 3: gradients are averaged
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)  # 4: all start alike
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.005, total_steps=args.epochs * len(loader))

    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images / 255), labels).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
        if hvd.rank() == 0:  # 5: one rank reports
            with torch.no_grad():
                accuracy = (model(test_images / 255).argmax(1) == test_labels).float().mean()
            print(f"epoch {epoch + 1}: test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
