"""Scalars and the HTTP address, from Python."""

import json
import socket
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import braid
from braid import errors


@pytest.fixture
def address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def trainers(address: str) -> Any:
    with build_opener(ProxyHandler({})).open(f"http://{address}/status.json") as answer:
        return json.load(answer)["trainers"]


def test_a_communicator_reports(address: str) -> None:
    with braid.Communicator(http=address) as c:
        c.report("loss", np.float32(0.5))
        c.report("损失", float("nan"))
        with pytest.raises(errors.InvalidError, match="scalar name"):
            c.report("", 1)
        assert [t["scalars"] for t in trainers(address)] == [{"loss": 0.5, "损失": None}]


def test_a_rank_reports_at_the_environments_address(address: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("BRAID_HTTP", address)
    braid.init()
    try:
        braid.report("loss", 2)
        assert [(t["label"], t["scalars"]) for t in trainers(address)] == [("rank 0", {"loss": 2})]
    finally:
        braid.shutdown()
