"""Turns torch.distributed's calls into braid's operations. Nothing here is sent, so a refused call sends nothing."""

import functools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._arrays import TYPES
from ..._operations import Output
from ..._terms import ALLGATHER, ALLREDUCE, ALLTOALL, BARRIER, BROADCAST, REDUCESCATTER, Operation, ReduceOp, operation
from ...errors import InvalidError, MismatchError
from .._tensors import NUMBERS, is_plain, stage

_OPS = {"SUM": ReduceOp.Sum, "AVG": ReduceOp.Average, "MIN": ReduceOp.Min, "MAX": ReduceOp.Max, "PRODUCT": ReduceOp.Product}
_BOOL_OPS = dict.fromkeys(("SUM", "MAX", "BOR"), ReduceOp.Max) | dict.fromkeys(("PRODUCT", "MIN", "BAND"), ReduceOp.Min)
_BITWISE = {"BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor}


class Step(NamedTuple):
    """One operation on flat tensors in host memory, and what puts its outcome where the caller wants it."""

    described: Operation
    sources: list[Tensor]
    finish: Callable[[list[Output]], None]


def _dense(tensor: Tensor) -> Tensor:
    if tensor.layout != torch.strided:
        raise InvalidError(f"got a tensor of layout {tensor.layout}; braid takes only all_reduce of sparse_coo, so call to_dense() first")
    return tensor


def _flat(tensor: Tensor) -> Tensor:
    """Returns the values in host memory: a view if they are there in order, and else a copy."""
    flat = tensor.detach() if is_plain(_dense(tensor)) else stage(tensor, None)
    return flat.as_strided((flat.numel(),), (1,))


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([_flat(tensor) for tensor in tensors])


def _put(target: Tensor, values: Tensor) -> None:
    if values.data_ptr() == target.data_ptr() or not values.numel():
        return
    # This may be another thread than the caller's, with other modes.
    with torch.inference_mode():
        target.data.copy_(values.view(target.shape))
    if target.is_cuda:
        torch.cuda.current_stream(target.device).synchronize()


def _values(output: Output, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(output.data).view(dtype) if output.data.size else torch.empty(0, dtype=dtype, device="cpu")


def _move(kind: int, flat: Tensor, finish: Callable[[list[Output]], None], splits: Sequence[int] | None = None, **terms: int) -> Step:
    """Describes an operation that does no arithmetic, so that a type which braid lacks can travel as bytes."""
    if flat.dtype not in NUMBERS:
        splits = splits and [count * flat.element_size() for count in splits]
        flat = flat.view(torch.uint8)
    return Step(operation(kind, NUMBERS[flat.dtype], background=True, splits=splits and tuple(splits), **terms), [flat], finish)


def _reduction(kind: int, dtype: torch.dtype, op: str) -> Operation:
    ops, element = (_BOOL_OPS, TYPES["uint8"]) if dtype == torch.bool else (_OPS, NUMBERS.get(dtype))
    if element is None:
        raise TypeError(f"braid cannot reduce {dtype}; convert it to bool or one of {', '.join(TYPES)}")
    if op not in ops:
        raise InvalidError(f"braid cannot reduce {dtype} by {op} in this call; use one of {', '.join(ops)}")
    return operation(kind, element, background=True, op=ops[op])


def _same_type(tensors: Sequence[Tensor]) -> None:
    if len(dtypes := {str(_dense(tensor).dtype) for tensor in tensors}) > 1:
        raise TypeError(f"the inputs and outputs have the dtypes {sorted(dtypes)}; want one")


def _one_each(tensors: Sequence[Tensor], size: int, what: str) -> list[int]:
    if len(tensors) != size:
        raise InvalidError(f"got {len(tensors)} {what} tensors; want one for each of {size} ranks")
    return [tensor.numel() for tensor in tensors]


def _only(rank: int, count: int, size: int) -> list[int]:
    return [count if other == rank else 0 for other in range(size)]


def _receive(targets: Sequence[Tensor], counts: list[int], dtype: torch.dtype) -> Callable[[list[Output]], None]:
    """Returns a finish that checks how many values came from each rank, and fills the targets in order."""

    def finish(outputs: list[Output]) -> None:
        values = _values(outputs[0], dtype)
        came = [rows // (1 if dtype in NUMBERS else values.element_size()) for rows in outputs[0].rows]
        if came != counts:
            raise MismatchError(f"the ranks sent {came} values, and this rank's output is for {counts}; make the sizes agree")
        if targets:
            for target, part in zip(targets, values.split_with_sizes([target.numel() for target in targets]), strict=True):
                _put(target, part)

    return finish


def barrier() -> Step:
    return Step(operation(BARRIER, 0, background=True), [], lambda _: None)


def broadcast(tensor: Tensor, root: int, rank: int) -> Step:
    flat = _flat(tensor)
    return _move(BROADCAST, flat, lambda _: None if rank == root else _put(tensor, flat), root=root)


def allreduce(tensors: Sequence[Tensor], op: str, size: int) -> list[Step]:
    """Makes one grouped operation of the dense tensors of each type."""
    steps: list[Step] = []
    by_type: dict[torch.dtype, list[Tensor]] = {}
    for tensor in tensors:
        if tensor.is_sparse:
            steps.append(_allreduce_sparse(tensor, op, size))
        elif op in _BITWISE:
            steps.append(_allreduce_bitwise(tensor, op, size))
        else:
            by_type.setdefault(tensor.dtype, []).append(tensor)
    return steps + [_allreduce_dense(alike, op) for alike in by_type.values()]


def _allreduce_dense(tensors: list[Tensor], op: str) -> Step:
    flats = [_flat(tensor) for tensor in tensors]

    def finish(_: list[Output]) -> None:
        for tensor, flat in zip(tensors, flats, strict=True):
            _put(tensor, flat)

    return Step(_reduction(ALLREDUCE, tensors[0].dtype, op), flats, finish)


def _fingerprint(*terms: Any) -> int:
    """Returns a version, by which ranks agree on what a gather does not check."""
    return zlib.crc32(repr(terms).encode())


def _allreduce_bitwise(tensor: Tensor, op: str, size: int) -> Step:
    if tensor.is_floating_point() or tensor.is_complex():
        raise TypeError(f"{op} got {tensor.dtype}; want integers or bool")

    def finish(outputs: list[Output]) -> None:
        parts = _values(outputs[0], tensor.dtype).view(size, tensor.numel()).unbind()
        _put(tensor, functools.reduce(_BITWISE[op], parts))

    return _move(ALLGATHER, _flat(tensor), finish, version=_fingerprint(op, tensor.numel()))


def _allreduce_sparse(tensor: Tensor, op: str, size: int) -> Step:
    if op != "SUM" and (op != "AVG" or not tensor.is_floating_point()):
        raise InvalidError(f"braid cannot reduce a sparse {tensor.dtype} by {op}; use SUM, or call to_dense() first")
    own, dims = tensor.detach().coalesce(), tensor.sparse_dim()

    def finish(outputs: list[Output]) -> None:
        indices = _values(outputs[0], torch.int64).view(-1, dims).t()
        values = _values(outputs[1], tensor.dtype).view(indices.shape[1], *tensor.shape[dims:])
        total = torch.sparse_coo_tensor(indices, values, tensor.shape, device="cpu", check_invariants=True).coalesce()
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.copy_((total / size if op == "AVG" else total).to(tensor.device))

    version = _fingerprint(op, tuple(tensor.shape), dims, tensor.dtype)
    sources = [_flat(part).view(torch.uint8) for part in (own.indices().t(), own.values())]
    return Step(operation(ALLGATHER, TYPES["uint8"], background=True, version=version), sources, finish)


def reduce(tensor: Tensor, op: str, root: int, rank: int, size: int) -> list[Step]:
    return allreduce([tensor if rank == root else tensor.detach().clone()], op, size)


def allgather(targets: Sequence[Tensor], tensor: Tensor, size: int) -> Step:
    _same_type([tensor, *targets])
    return _move(ALLGATHER, _flat(tensor), _receive(targets, _one_each(targets, size, "output"), tensor.dtype))


def _whole(whole: Tensor, part: Tensor, size: int, what: str) -> None:
    _same_type([whole, part])
    if whole.numel() != part.numel() * size:
        raise InvalidError(f"the {what} has {whole.numel()} values; want {part.numel()} for each of {size} ranks")


def allgather_single(target: Tensor, tensor: Tensor, size: int) -> Step:
    _whole(target, tensor, size, "output")
    return _move(ALLGATHER, _flat(tensor), _receive([target], [tensor.numel()] * size, tensor.dtype))


def gather(targets: Sequence[Tensor], tensor: Tensor, root: int, rank: int, size: int) -> Step:
    _same_type([tensor, *targets])
    finish = _receive(targets, _one_each(targets, size, "output") if rank == root else [0] * size, tensor.dtype)
    return _move(ALLTOALL, _flat(tensor), finish, _only(root, tensor.numel(), size), version=root)


def gather_single(target: Tensor, tensor: Tensor, root: int, rank: int, size: int) -> Step:
    if rank != root:
        return gather([], tensor, root, rank, size)
    _whole(target, tensor, size, "output")
    finish = _receive([target], [tensor.numel()] * size, tensor.dtype)
    return _move(ALLTOALL, _flat(tensor), finish, _only(root, tensor.numel(), size), version=root)


def scatter(target: Tensor, tensors: Sequence[Tensor], root: int, rank: int, size: int) -> Step:
    if rank != root:
        tensors = [target.new_empty(0)] * size
    _same_type([target, *tensors])
    splits = _one_each(tensors, size, "input")
    return _move(ALLTOALL, _joined(tensors), _receive([target], _only(root, target.numel(), size), target.dtype), splits, version=root)


def reduce_scatter(target: Tensor, tensors: Sequence[Tensor], op: str, rank: int, size: int) -> Step:
    _same_type([target, *tensors])
    counts = _one_each(tensors, size, "input")
    if counts[rank] != target.numel():
        raise InvalidError(f"the output has {target.numel()} values; want {counts[rank]}, as input {rank} has")
    flat = _joined(tensors)
    if len(set(counts)) == 1:
        return reduce_scatter_single(target, flat, op, size)
    # braid's shares are even, so uneven ones are cut from the whole.
    return Step(_reduction(ALLREDUCE, flat.dtype, op), [flat], lambda _: _put(target, flat.split_with_sizes(counts)[rank]))


def reduce_scatter_single(target: Tensor, tensor: Tensor, op: str, size: int) -> Step:
    _whole(tensor, target, size, "input")
    return Step(_reduction(REDUCESCATTER, tensor.dtype, op), [_flat(tensor)], lambda out: _put(target, _values(out[0], target.dtype)))


def alltoall(targets: Sequence[Tensor], tensors: Sequence[Tensor], size: int) -> Step:
    _same_type([*targets, *tensors])
    splits, counts = _one_each(tensors, size, "input"), _one_each(targets, size, "output")
    return _move(ALLTOALL, _joined(tensors), _receive(targets, counts, targets[0].dtype), splits)


def _counts(tensor: Tensor, splits: Sequence[int] | None, size: int, what: str) -> list[int]:
    rows = tensor.shape[0] if tensor.dim() else 1
    given = list(splits or [rows // size] * size)
    if len(given) != size or sum(given) != rows or min(given) < 0:
        raise InvalidError(f"the {what} has {rows} rows, split as {given}; want a share for each of {size} ranks, adding up to {rows}")
    return [count * math.prod(tensor.shape[1:]) for count in given]


def alltoall_single(target: Tensor, tensor: Tensor, coming: Sequence[int] | None, going: Sequence[int] | None, size: int) -> Step:
    _same_type([target, tensor])
    finish = _receive([target], _counts(target, coming, size, "output"), tensor.dtype)
    return _move(ALLTOALL, _flat(tensor), finish, _counts(tensor, going, size, "input"))
