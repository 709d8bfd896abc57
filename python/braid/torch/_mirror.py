"""Gives the library host memory that stands for a parameter."""

import torch

from ..errors import InvalidError


class Mirror:
    """Holds the values that are attached. A plain CPU parameter moves into them, and any other is copied to and fro."""

    def __init__(self, name: str, parameter: torch.Tensor) -> None:
        self._name, self._parameter = name, parameter
        dtype = torch.float64 if parameter.dtype == torch.float64 else torch.float32
        self.host = parameter.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
        # What the parameter held when it was last written. None while it lives in host.
        self._shown: torch.Tensor | None = None
        plain = parameter.device.type == "cpu" and parameter.dtype == dtype and parameter.is_contiguous()
        storage = parameter.untyped_storage()
        # Memory that a larger tensor or another process also sees has to stay in use.
        if plain and storage.nbytes() == self.host.untyped_storage().nbytes() and not storage.is_shared():
            # Through NumPy it gets a storage object of its own, so share_memory_ cannot free what the library points to.
            parameter.data = torch.from_numpy(self.host.numpy())
        else:
            self._shown = self.host.to(parameter.dtype, copy=True)

    def _in_place(self) -> bool:
        p, host = self._parameter, self.host
        if p.shape != host.shape:
            raise InvalidError(
                f"the parameter {self._name!r} now has shape {tuple(p.shape)}, and the job's has {tuple(host.shape)}; "
                "resize it before wrapping the optimizer"
            )
        return p.data_ptr() == host.data_ptr() and p.dtype == host.dtype and p.is_contiguous()

    def collect(self) -> None:
        """Adds the parameter's movement to host, which keeps what is too fine for the parameter's dtype."""
        if self._in_place():
            self._shown = None
            return
        now = self._parameter.detach().to("cpu", copy=True)
        shown = self.host.clone() if self._shown is None else self._shown
        if shown.dtype != now.dtype:  # the model was converted, and that rounding is no movement
            shown = shown.to(now.dtype)
        self.host.sub_(shown).add_(now)
        self._shown = now

    def show(self) -> None:
        """Gives the parameter what the library has made of host."""
        if self._shown is not None:
            self._parameter.detach().copy_(self._shown.copy_(self.host))
