"""The fork server imports this, so that no test pays for importing torch."""

import torch._dynamo  # noqa: F401  (torch.optim imports it)

from sutro_check import standin

standin.warm()
