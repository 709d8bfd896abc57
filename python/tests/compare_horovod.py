"""Makes the same calls under Horovod and under braid.torch, and fails if braid differs where Horovod accepts a call.

    tools/build
    python python/tests/compare_horovod.py "$(tools/environment horovod)" [--ranks 2 3 4]

Horovod picks network interfaces by itself, so it runs in a namespace that has only loopback.
This file is also each rank's program, so it suits Python 3.9.
"""

import argparse
import importlib
import inspect
import itertools
import os
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).resolve().parents[2]
DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool", "bfloat16")
SHAPES = ((), (0,), (12,), (12, 5), (12, 0), (12, 2, 3))
# The arguments of these are compared too.
FUNCTIONS = r"(grouped_|sparse_)?(allreduce|allgather|broadcast|alltoall|reducescatter)(_async)?_?|broadcast_(parameters|optimizer_state)"


class Calls:
    """Runs on each rank, and keeps each call's result under a description of it."""

    def __init__(self, hvd):
        self.hvd, self.rank, self.size, self.results = hvd, hvd.rank(), hvd.size(), {}

    def tensor(self, shape, dtype="float32", salt=0):
        """Returns small values that depend on the rank, and not on PyTorch's version."""
        values = np.random.RandomState(self.rank + 100 * salt).uniform(0 if dtype == "uint8" else -3.9, 3.9, shape)
        return torch.tensor(values).to(getattr(torch, dtype))

    def note(self, label, call, *args, **options):
        assert label not in self.results, label
        try:
            self.results[label] = plain(call(*args, **options))
        except (ValueError, RuntimeError, AssertionError, TypeError, IndexError) as error:
            self.results[label] = Refusal(error)

    def forms(self, function, label, make, *args, **options):
        """Calls a function in each of its forms, and notes what became of the argument too."""
        for form in ("", "_", "_async", "_async_"):
            if hasattr(self.hvd, function + form):
                self.note(f"{function}{form} {label}", self.call, function + form, make(), *args, **options)

    def call(self, function, tensor, *args, **options):
        result = getattr(self.hvd, function)(tensor, *args, **options)
        result = self.hvd.synchronize(result) if "async" in function else result
        return result, tensor, result is tensor

    def signatures(self):
        for name in dir(self.hvd):
            if re.fullmatch(FUNCTIONS + "|DistributedOptimizer|join|barrier|broadcast_object", name):
                parameters = inspect.signature(getattr(self.hvd, name)).parameters.values()
                # braid adds a process_set to the broadcasts of models and optimizers.
                listed = [p for p in parameters if not (p.name == "process_set" and name.endswith(("parameters", "state")))]
                self.results[f"signature of {name}"] = [(p.name, self.default(p)) for p in listed]

    def default(self, parameter):
        hvd = self.hvd
        known = {"compression": hvd.Compression.none, "process_set": hvd.global_process_set, "op": hvd.Average}
        return "the usual" if known.get(parameter.name, known) is parameter.default else repr(parameter.default)

    def operations(self):
        hvd, last = self.hvd, self.size - 1
        for dtype, shape in itertools.product(DTYPES, SHAPES):

            def make(shape=shape, dtype=dtype):
                return self.tensor(shape, dtype)

            label = f"{dtype} {shape}"
            for op in ("Average", "Sum", "Min", "Max", "Product"):
                self.forms("allreduce", f"{label} {op}", make, op=getattr(hvd, op))
            self.forms("broadcast", label, make, last)
            if shape:
                self.forms("allgather", label, make)
                self.forms("alltoall", label, make)
                for op in ("Average", "Sum"):
                    self.forms("reducescatter", f"{label} {op}", make, op=getattr(hvd, op))
        for dtype in ("int32", "float16", "float32", "float64"):

            def one(dtype=dtype):
                return self.tensor((7, 3), dtype)

            def group(dtype=dtype):
                return [self.tensor(shape, dtype, salt) for salt, shape in enumerate(((7, 3), (1,), (5, 2, 2)))]

            def ragged(dtype=dtype):
                return self.tensor((self.rank * 2, 3), dtype)

            for op, (pre, post) in itertools.product(("Average", "Sum"), ((1, 1), (0.5, 1), (1, 1.5), (3, 0.25))):
                options = {"op": getattr(hvd, op), "prescale_factor": pre, "postscale_factor": post}
                for function in ("allreduce", "reducescatter"):
                    self.forms(function, f"{dtype} {op} scaled by {pre}, {post}", one, **options)
                    self.forms(f"grouped_{function}", f"{dtype} {op} scaled by {pre}, {post}", group, **options)
            for average in (True, False):
                self.forms("allreduce", f"{dtype} average={average}", one, average, "named")
            for function, make in (("allreduce", one), ("reducescatter", one), ("grouped_allreduce", group)):
                self.note(f"{function} {dtype} fp16", self.call, function, make(), compression=hvd.Compression.fp16)
            self.forms("allgather", f"{dtype} ragged", ragged)
            self.forms("grouped_allgather", dtype, lambda: [*group(), ragged()])
            splits = [(self.rank + to) % 3 for to in range(self.size)]
            for label, given, spare in (("list", splits, 0), ("tensor", torch.IntTensor(splits), 0), ("too few", splits, 2)):
                self.forms("alltoall", f"{dtype} splits {label}", lambda: self.tensor((sum(splits) + spare, 2), dtype), given)  # noqa: B023
            if dtype in ("float32", "float64") and not self.size & last:
                self.forms("allreduce", f"{dtype} Adasum", one, op=hvd.Adasum)
                self.forms("grouped_allreduce", f"{dtype} Adasum", group, op=hvd.Adasum)
        for op in ("Average", "Sum"):
            sparse = self.tensor((6, 3)).mul(self.tensor((6, 1), salt=1) > 0).to_sparse(1)
            self.note(f"sparse {op}", hvd.sparse_allreduce_async(sparse, "sparse", getattr(hvd, op)))
        self.note("broadcast_object", hvd.broadcast_object, {"from": self.rank}, last)
        self.note("allgather_object", hvd.allgather_object, [self.rank] * self.rank)

    def refusals(self):
        """Horovod's exceptions, which braid must raise too."""
        hvd, x = self.hvd, self.tensor((4, 2))
        for label, call in {
            "op and average": lambda: hvd.allreduce(x, average=True, op=hvd.Sum),
            "shapes differ": lambda: hvd.allreduce(self.tensor((self.rank + 1,))),
            "dtypes differ": lambda: hvd.allreduce(x.double() if self.rank else x),
            "roots differ": lambda: hvd.broadcast(x, self.rank),
            "widths differ": lambda: hvd.allgather(self.tensor((2, self.rank + 1))),
            "too many splits": lambda: hvd.alltoall(x, [5] * self.size),
            "uneven rows": lambda: hvd.alltoall(self.tensor((self.size + 1,))),
            "sparse": lambda: hvd.allreduce_(x.to_sparse()),
            "not parameters": lambda: hvd.broadcast_parameters(3, 0),
        }.items():
            self.note(f"error: {label}", call)
            self.results[f"error: {label}"] = getattr(self.results[f"error: {label}"], "kind", "none")

    def gradient(self, function, rows, *args, **options):
        grouped = function.startswith("grouped")
        inputs = [self.tensor((rows, 2), salt=salt).requires_grad_() for salt in range(1 + grouped)]
        outputs = getattr(self.hvd, function)(inputs if grouped else inputs[0], *args, **options)
        outputs = outputs if grouped else outputs[:1] if isinstance(outputs, tuple) else [outputs]
        sum((y * self.tensor(y.shape, salt=5 + i)).sum() for i, y in enumerate(outputs)).backward()
        return outputs, [x.grad for x in inputs]

    def gradients(self, label="", **within):
        hvd, size = self.hvd, within["process_set"].size() if within else self.size
        for op, pre, grouped in itertools.product(("Average", "Sum", "Max"), (1, 0.5), ("", "grouped_")):
            for function in ("allreduce", "reducescatter")[: 1 if op == "Max" else 2]:
                options = {"op": getattr(hvd, op), "prescale_factor": pre, "postscale_factor": pre * pre, **within}
                self.note(f"gradient of {grouped}{function} {op} {pre}{label}", self.gradient, grouped + function, 7, **options)
        for function in ("allgather", "grouped_allgather"):
            self.note(f"gradient of {function}{label}", self.gradient, function, self.rank + 1, **within)
        self.note(f"gradient of broadcast{label}", self.gradient, "broadcast", 3, self.size - 1, **within)
        self.note(f"gradient of alltoall{label}", self.gradient, "alltoall", 2 * size, **within)
        self.note(f"gradient of alltoall by splits{label}", self.gradient, "alltoall", sum(range(size)), list(range(size)), **within)

    def train(self, make, clip=False, sparse=False, uneven=False, **options):
        hvd = self.hvd
        model = torch.nn.Sequential(torch.nn.Embedding(9, 4, sparse=sparse), torch.nn.Tanh(), torch.nn.Linear(4, 2))
        model.unused = torch.nn.Parameter(torch.empty(3))
        for salt, parameter in enumerate(model.parameters()):
            parameter.data = self.tensor(parameter.shape, salt=salt) / 4
        hvd.broadcast_parameters(model.state_dict(), 0)
        optimizer = hvd.DistributedOptimizer(make(model.parameters()), model.named_parameters(), **options)
        for step in range(1 + self.rank if uneven else 5):
            optimizer.zero_grad()
            for part in range(options.get("backward_passes_per_step", 1)):
                ids = self.tensor((6,), "int64", salt=10 * step + part) + 4
                (model(ids) - self.tensor((6, 2), salt=step)).pow(2).mean().backward()
            if clip:
                optimizer.synchronize()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
                with optimizer.skip_synchronize():
                    optimizer.step()
            else:
                optimizer.step()
        if uneven:
            hvd.join()
        return list(model.parameters())

    def optimizers(self, some):
        hvd = self.hvd
        makers = {
            "SGD": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.01),
            "Adam": lambda p: torch.optim.Adam(p, 0.01),
        }
        variants = {
            "plain": {},
            "Sum": {"op": hvd.Sum},
            "predivided": {"gradient_predivide_factor": 4.0},
            "accumulated": {"backward_passes_per_step": 3},
            "in groups": {"groups": 2},
            "clipped": {"clip": True},
            "float16": {"compression": hvd.Compression.fp16},
            "in a process set": {"process_set": some},
        }
        if not self.size & (self.size - 1):
            variants["Adasum"] = {"op": hvd.Adasum}
        for (name, make), (label, options) in itertools.product(makers.items(), variants.items()):
            self.note(f"train {name} {label}", self.train, make, **options)
        for dense in (False, True):
            self.note(f"train sparse {dense}", self.train, lambda p: torch.optim.SGD(p, 0.1), sparse=True, sparse_as_dense=dense)
        self.note("train and join", self.train, makers["SGD"], uneven=True)

    def sampler(self):
        sampler = self.hvd.elastic.ElasticSampler(range(23), seed=3)
        sampler.set_epoch(2)
        first = list(sampler)
        sampler.record_batch(0, 2)
        sampler.load_state_dict(sampler.state_dict())
        return first, list(sampler), len(sampler), sampler.state_dict()


class Refusal:
    def __init__(self, error):
        names = [kind.__name__ for kind in type(error).__mro__]
        self.kind = next(name for name in ("HorovodInternalError", "ValueError", names[0]) if name in names)
        self.text = f"{names[0]}: {error}"


def plain(value):
    """Returns what any version of Python can unpickle."""
    if isinstance(value, torch.Tensor):
        dense = value.detach().to_dense()
        return {"dtype": str(value.dtype), "shape": tuple(value.shape), "sparse": value.is_sparse, "values": dense.flatten().tolist()}
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def same(want, got, label):
    if isinstance(want, list):
        return isinstance(got, list) and len(want) == len(got) and all(same(want[i], got[i], label) for i in range(len(want)))
    if not (isinstance(want, dict) and isinstance(got, dict) and "values" in want):
        return want == got
    # The order of a sum differs, and braid rounds half floats only once.
    halved = "float16" in label or "fp16" in label
    tolerance = 0 if "float" not in want["dtype"] else 1e-2 if halved else 1e-12 if want["dtype"].endswith("64") else 1e-5
    return {**want, "values": 0} == {**got, "values": 0} and np.allclose(want["values"], got["values"], tolerance, tolerance)


def be_rank(module, folder, size):
    warnings.simplefilter("ignore")
    hvd = importlib.import_module(module)
    some = hvd.ProcessSet(list(range(1, int(size))))
    hvd.init(process_sets=[some])
    calls = Calls(hvd)
    calls.signatures()
    calls.operations()
    calls.refusals()
    calls.gradients()
    if some.included():
        calls.gradients(" in a process set", process_set=some)
    calls.optimizers(some)
    calls.note("sampler", calls.sampler)
    Path(folder, f"{module}.{hvd.rank()}").write_bytes(pickle.dumps(calls.results))
    hvd.barrier()


def compare(horovod, size, folder):
    """Returns the number of differences."""
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    launch = [horovod / "bin/mpirun", "-n", str(size), horovod / "bin/python", __file__, "--rank", "horovod.torch", folder, str(size)]
    settings = {
        "UCX_TLS": "self,sm",
        "HOROVOD_CYCLE_TIME": "0.1",
        "HOROVOD_CACHE_CAPACITY": "0",
        "PATH": f"{horovod / 'bin'}:{env['PATH']}:/usr/sbin",
    }
    subprocess.run(isolated + launch, env=env | settings, check=True, timeout=1800)
    launch = [ROOT / "bin/braid", "run", "-n", str(size), "--", sys.executable, __file__, "--rank", "braid.torch", folder, str(size)]
    settings = {"BRAID_LIBRARY": str(ROOT / "bin/libbraid.so"), "PYTHONPATH": str(ROOT / "python")}
    subprocess.run(launch, env=env | settings, check=True, timeout=1800)
    accepted, different = set(), {}
    for rank in range(size):
        theirs, ours = (pickle.loads(Path(folder, f"{module}.torch.{rank}").read_bytes()) for module in ("horovod", "braid"))
        for label, want in theirs.items():
            if not isinstance(want, Refusal):
                accepted.add(label)
                if not same(want, got := ours.get(label), label):
                    different.setdefault(label, f"{label}, on rank {rank}:\n  Horovod {want}\n  braid   {getattr(got, 'text', got)}")
    for report in different.values():
        print(report)
    print(f"{size} ranks: Horovod accepts {len(accepted)} of {len(accepted | set(theirs))} calls, and braid differs in {len(different)}")
    return len(different)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("horovod", type=Path, metavar="HOROVOD_ENV")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 3, 4], choices=[2, 3, 4])
    args = parser.parse_args()
    for needed, remedy in ((args.horovod / "bin/mpirun", "pass Horovod's environment"), (ROOT / "bin/libbraid.so", "run tools/build")):
        if not needed.exists():
            parser.error(f"{needed} does not exist; {remedy}")
    with tempfile.TemporaryDirectory() as folder:
        return int(sum(compare(args.horovod.resolve(), size, folder) for size in args.ranks) > 0)


if __name__ == "__main__":
    sys.exit(be_rank(*sys.argv[2:]) if sys.argv[1:2] == ["--rank"] else main())
