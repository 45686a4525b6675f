"""Run a plan on torch tensors: on a card, or on the CPU under Triton's interpreter."""

import numpy as np
import torch

from sutro_check.errors import InputError, UnavailableError
from sutro_check.kernels.plan import Plan, contents

_ALIGNMENT_BYTES = 16


class Task:
    """A plan with its buffers allocated.

    A call only launches kernels on the current stream, so a CUDA graph can capture it. The first
    call compiles them: make one before capturing. Every call returns the same tensors, rewritten.
    """

    def __init__(self, plan: Plan, device: str = "cuda") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise UnavailableError("these kernels need an NVIDIA card, and torch sees none")
        self.plan = plan
        self._buffers = {
            name: torch.from_numpy(contents(buffer)).to(device)
            for name, buffer in plan.buffers.items()
        }
        self._device = next(iter(self._buffers.values())).device  # with its index

    def __call__(
        self, train_images: torch.Tensor, train_labels: torch.Tensor, test_images: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        given = (train_images, train_labels, test_images)
        tensors = dict(self._buffers)
        for name, tensor in zip(self.plan.inputs, given, strict=True):
            self._check(name, tensor)
            tensor = tensor.contiguous()
            # For any other address Triton would compile new code, which no audit has seen.
            tensors[name] = tensor.clone() if tensor.data_ptr() % _ALIGNMENT_BYTES else tensor
        for launch in self.plan.launches():
            launch.kernel[launch.blocks](**launch.keywords(tensors))
        return {name: tensors[name] for name in self.plan.outputs}

    def _check(self, name: str, tensor: torch.Tensor) -> None:
        """Checks an input's type, shape and device. Kernels get bare pointers, and can't check."""
        blank = self.plan.inputs[name]
        wanted = f"torch.{np.dtype(blank.dtype)} {blank.shape} on {self._device}"
        found = f"{tensor.dtype} {tuple(tensor.shape)} on {tensor.device}"
        if found != wanted:
            raise InputError(f"{name} must be {wanted}, not {found}")
