"""Lets the ranks of a new group exchange strings through PyTorch's store."""

import secrets
import time

from torch._C._distributed_c10d import Store

from ...errors import UnreachableError


class Meeting:
    """Keeps its keys under a token that rank 0 draws.

    A store outlives restarts and destroy_process_group, so it may hold the keys of earlier meetings, even of
    half-finished ones. Each rank therefore takes a new ticket, and rank 0 leaves the token under that.
    Waits poll with add(key, 0), which every store has, so that Ctrl-C ends them.
    """

    def __init__(self, store: Store, rank: int, size: int, timeout: float) -> None:
        self._store, self._rank, self._size, self._timeout = store, rank, size, timeout
        self._began = time.monotonic()
        self._round = 0
        self._answered: set[str] = set()
        if rank == 0:
            self.token = 1 + secrets.randbits(56)
            return
        answer = self._answer_key(rank, take=1)
        while not (token := store.add(answer, 0)):
            self._pause([0])
        self.token = token

    def allgather(self, value: str) -> list[str]:
        self._round += 1
        keys = [f"braid/{self.token}/{self._round}/{rank}" for rank in range(self._size)]
        self._store.set(keys[self._rank], f"={value}")  # some stores refuse an empty value
        self._store.add(f"{keys[self._rank]}/set", 1)
        missing = list(range(self._size))
        while missing := [rank for rank in missing if not self._store.add(f"{keys[rank]}/set", 0)]:
            if self._rank == 0 and self._round == 1:
                self._answer(missing)
            self._pause(missing)
        return [self._store.get(key).decode()[1:] for key in keys]

    def _answer_key(self, rank: int, take: int) -> str:
        ticket = self._store.add(f"braid/tickets/{rank}", take)
        return f"braid/answers/{rank}/{ticket}"

    def _answer(self, ranks: list[int]) -> None:
        for key in {self._answer_key(rank, take=0) for rank in ranks} - self._answered:
            self._answered.add(key)
            if not self._store.add(key, 0):
                self._store.add(key, self.token)

    def _pause(self, missing: list[int]) -> None:
        waited = time.monotonic() - self._began
        if waited > self._timeout:
            raise UnreachableError(
                f"the ranks {missing} of {self._size} did not come within {self._timeout:g} s; "
                "all must call init_process_group and new_group in the same order, and slow ones need a longer timeout"
            )
        time.sleep(min(0.001 + waited / 10, 0.1))
