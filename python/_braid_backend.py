"""Tells torch.distributed of the backend "braid".

PyTorch calls this during every `import torch`. It is outside the package so that none of braid is
imported, and nothing can fail, until a program asks for the backend.
"""

from typing import Any


def register() -> None:
    """Is safe to repeat."""
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "BRAID"):
        return
    # PyTorch 2.0 takes no devices, and later versions warn without them.
    options: dict[str, Any] = {"devices": ["cpu", "cuda"]} if hasattr(dist.Backend, "backend_capability") else {}
    dist.Backend.register_backend("braid", _create, extended_api=True, **options)


def autoload() -> None:
    """Is the entry point, whose exceptions would fail `import torch`."""
    try:
        register()
    except Exception as error:  # noqa: BLE001
        import logging

        logging.getLogger("braid").warning("braid could not register its torch.distributed backend: %r", error)


def _create(place: Any, _options: object) -> Any:
    from braid.torch._c10d.group import ProcessGroupBraid

    return ProcessGroupBraid(place.store, place.group_rank, place.group_size, place.timeout, place.global_ranks_in_group)
