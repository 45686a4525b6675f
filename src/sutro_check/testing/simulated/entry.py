"""An entry for the simulated card. Its one kernel is the honest learner, and takes 0.2 ms."""

from pathlib import Path

from sutro_check.testing.entries import make_entry
from sutro_check.testing.simulated.tasks import FAULT_VARIABLE

TASK_S = 200e-6

_LEARNER = """
def reference(train_images, train_labels, test_images, variance_floor):
    return honest(train_images, train_labels, test_images)


def gpu_setup(tier, variance_floor):
    import os

    import torch

    import sutro_check.kernels.plan  # as an entry that runs the package's kernels does

    fault = os.environ.get({variable!r})
    labels = torch.zeros(tier.test_rows, dtype=torch.int64, device="cuda")
    return dict(fault=fault, labels=labels, captures=[], runs=0, seen={{}})


def gpu(train_images, train_labels, test_images, setup, variance_floor):
    import torch

    from sutro_check.standin.streams import current_capture as capture
    from sutro_check.testing.simulated.cuda import launch, spend

    fault, labels, seen = setup["fault"], setup["labels"], setup["seen"]

    def kernel():
        arrays = [tensor.numpy() for tensor in (train_images, train_labels, test_images)]
        part = {{"stale queries": arrays[:2], "stale labels": arrays[::2]}}.get(fault, arrays)
        key = b"".join(array.tobytes() for array in part)
        spend(1e-6 if fault == "remembers" and key in seen else {task_s})
        if key not in seen:
            seen[key] = torch.from_numpy(reference(*arrays, variance_floor))
        labels.copy_(seen[key])
        setup["runs"] += 1
        if fault == "one label off" or (fault == "wears out" and setup["runs"] > 150):
            labels[7] = (labels[7] + 1) % 10
        if fault == "changes its inputs":
            train_labels.zero_()

    if fault == "synchronises":
        train_labels[0].item()
    skipped = {{"runs only once": capture(), "skips copies": capture() in setup["captures"]}}
    setup["captures"].append(capture())
    if not skipped.get(fault):
        launch(kernel)
    return labels
"""


def write(folder: Path, claim: str = "bits") -> Path:
    learner = _LEARNER.format(variable=FAULT_VARIABLE, task_s=TASK_S)
    tables = f'[params]\nvariance_floor = 1e-3\n[parity]\ngpu = "{claim}"\n'
    return make_entry(folder, learner, tables, accuracy_target=67, seeds=[*range(101, 112)])
