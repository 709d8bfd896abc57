"""Importing this registers the torch.distributed backend "braid". See docs/torch-distributed.md."""

import _braid_backend

_braid_backend.register()
