"""The ProcessGroup. Its methods have the names that PyTorch 2 calls, in all their spellings."""

# PyTorch's signatures differ among its versions, and have options that mean nothing here.
# mypy: disable-error-code="override, assignment"
# ruff: noqa: ARG002

from __future__ import annotations

import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NoReturn

from torch import Tensor
from torch._C._distributed_c10d import ProcessGroup, Store

from ..._group import Group
from ...errors import InvalidError
from . import steps
from .link import Link
from .meeting import Meeting
from .steps import Step
from .work import Work


def _form(store: Store, rank: int, size: int, timeout: float) -> Group:
    meeting = Meeting(store, rank, size, timeout)
    # The name keeps apart groups that share BRAID_SEEDS or BRAID_FOLDER.
    group = Group.form_through(rank, size, meeting.allgather, {"name": f"torch-{meeting.token:x}", "stall_timeout": timeout})
    if (group.rank, group.size) != (rank, size):
        group.close()
        raise InvalidError(f"braid made this rank {group.rank} of {group.size}, and PyTorch {rank} of {size}; unset BRAID_ELASTIC")
    return group


def _one(items: Any) -> Any:
    """Unwraps PyTorch's list of one item for each device."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise InvalidError(f"got {len(items)} tensors for one rank; run one process for each device, and pass one")
    return items[0]


def _op(opts: Any) -> str:
    op = getattr(opts, "reduceOp", opts)
    return "SUM" if op is None else str(getattr(op, "op", op).name)


class ProcessGroupBraid(ProcessGroup):
    """A braid group of its own, in which calls match by their order."""

    supports_splitting = supports_coalescing = False

    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta, global_ranks: Sequence[int]) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        if timeout <= timedelta(0):
            raise InvalidError(f"the timeout is {timeout}; want a positive one")
        self._rank, self._size = rank, size
        self._name = self._description = ""
        renumbered = list(global_ranks) not in ([], list(range(size)))
        legend = f" (this group numbers the global ranks {list(global_ranks)} from 0)" if renumbered else ""
        self._link = Link(_form(store, rank, size, timeout.total_seconds()), legend)
        weakref.finalize(self, self._link.close).atexit = False

    def _run(self, tensors: Sequence[Tensor], *plan: Step) -> Work:
        return self._link.work(self._link.issue(plan), tensors)

    def _root(self, opts: Any) -> int:
        root: int = getattr(opts, "rootRank", opts) or 0
        if not 0 <= root < self._size:
            raise InvalidError(f"the root is rank {root}; want one from 0 to {self._size - 1}")
        return root

    def allreduce(self, tensors: Any, opts: Any = None) -> Work:
        return self.allreduce_coalesced([_one(tensors)], opts)

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Work:
        return self._run(tensors, *steps.allreduce(tensors, _op(opts), self._size))

    def broadcast(self, tensors: Any, opts: Any = None) -> Work:
        tensor = _one(tensors)
        return self._run([tensor], steps.broadcast(tensor, self._root(opts), self._rank))

    def reduce(self, tensors: Any, opts: Any) -> Work:
        return self._run(tensors, *steps.reduce(_one(tensors), _op(opts), self._root(opts), self._rank, self._size))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        targets = outputs if isinstance(inputs, Tensor) else _one(outputs)
        return self._run(targets, steps.allgather(targets, _one(inputs), self._size))

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        if any(len(targets) != len(inputs) for targets in outputs):
            raise InvalidError(f"the output lists have the lengths {list(map(len, outputs))}; want {len(inputs)}, as the input list has")
        plan = [steps.allgather([targets[i] for targets in outputs], tensor, self._size) for i, tensor in enumerate(inputs)]
        return self._run([target for targets in outputs for target in targets], *plan)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [tensor])

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(outputs, *(steps.allgather_single(out, tensor, self._size) for out, tensor in zip(outputs, inputs, strict=True)))

    def gather(self, outputs: Any, inputs: Any, opts: Any) -> Work:
        root = self._root(opts)
        targets = _one(outputs) if root == self._rank else []
        return self._run(targets, steps.gather(targets, _one(inputs), root, self._rank, self._size))

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any) -> Work:
        return self._run([output], steps.gather_single(output, tensor, self._root(opts), self._rank, self._size))

    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> Work:
        root = self._root(opts)
        return self._run(outputs, steps.scatter(_one(outputs), _one(inputs) if root == self._rank else [], root, self._rank, self._size))

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(outputs, steps.reduce_scatter(_one(outputs), _one(inputs), _op(opts), self._rank, self._size))

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._run(outputs, *(steps.reduce_scatter_single(out, tensor, _op(opts), self._size) for out, tensor in pairs))

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(outputs, steps.alltoall(outputs, inputs, self._size))

    def all_to_all_single(self, output: Tensor, tensor: Tensor, output_splits: Any, input_splits: Any, opts: Any = None) -> Work:
        return self._run([output], steps.alltoall_single(output, tensor, output_splits, input_splits, self._size))

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None) -> Work:
        # As under Gloo, it also waits for the collectives before it.
        earlier = self._link.unfinished()
        work = self._link.work(earlier + self._link.issue([steps.barrier()]), [])
        if opts is not None and opts.timeout > timedelta(0):
            work.limit = opts.timeout.total_seconds()
        return work

    def _message(self, tensor: Tensor, source: int, destination: int, tag: int) -> Work:
        """Is a broadcast among two ranks. Its name lets the directions and the tags pass each other."""
        pair = tuple(sorted({source, destination}))
        if len(pair) < 2 or pair[0] < 0 or pair[1] >= self._size:
            raise InvalidError(f"a message from rank {source} to rank {destination}: want two different ranks from 0 to {self._size - 1}")
        step = steps.broadcast(tensor, pair.index(source), pair.index(self._rank))
        return self._link.work(self._link.issue([step], pair, f"send from {source} to {destination} with tag {tag}"), [tensor])

    def send(self, tensors: Any, destination: int, tag: int) -> Work:
        return self._message(_one(tensors), self._rank, destination, tag)

    def recv(self, tensors: Any, source: int, tag: int) -> Work:
        return self._message(_one(tensors), source, self._rank, tag)

    def recv_anysource(self, _tensors: Any, _tag: int) -> NoReturn:
        raise InvalidError("braid cannot receive from any rank; pass src")

    def _start_coalescing(self, _device: object) -> None:
        self._link.batch = []

    def _end_coalescing(self, _device: object, _works: object = None) -> Work:
        handles, self._link.batch = self._link.batch or [], None
        return self._link.work(handles, [])

    start_coalescing, end_coalescing = _start_coalescing, _end_coalescing

    def shutdown(self) -> None:
        self._link.close()

    def abort(self) -> None:
        self._link.close(at_once=True)

    # PyTorch keeps the rest in a C++ backend, which this group does not have.

    def _get_backend(self, _device: object) -> Any:
        return self

    def getBackendName(self) -> str:
        return "braid"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    _set_group_name, group_name = setGroupName, property(getGroupName)
    _set_group_desc, group_desc = setGroupDesc, property(getGroupDesc)
