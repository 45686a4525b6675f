"""What the judge can ask of a job. These run in the learner's process; the judge trusts none."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from sutro_check import standin
from sutro_check.base.arrays import Array, Outputs
from sutro_check.base.wire import NUMERIC_KINDS
from sutro_check.errors import InputError, UnavailableError
from sutro_check.run.worker.child import Learner

_Value = TypeVar("_Value")


class StandInReply(msgspec.Struct, Generic[_Value]):
    returned: list[_Value] = []
    """The task's one result, unless the stand-in could not run it."""
    caveats: list[str] = []
    cannot_run: str = ""


def defined(learner: Learner, names: list[str], has_card: bool) -> list[str]:
    try:
        return [name for name in names if learner.has(name)]
    except Exception as error:
        if not has_card and standin.why_not_checked(error):
            raise UnavailableError(
                f"uses CUDA as it is imported ({error}), and this machine has no card: move that "
                "code into gpu() or gpu_setup()"
            ) from None
        raise


def run_reference(learner: Learner, inputs: list[Array]) -> Outputs:
    return as_arrays(learner.call("reference", *inputs))


def run_gpu(learner: Learner, inputs: list[Array], device: str) -> Outputs:
    import torch

    task = gpu_task(learner)
    return as_arrays(task(*(torch.from_numpy(array).to(device) for array in inputs)))


def gpu_task(learner: Learner) -> Callable[..., Any]:
    """`gpu` as a function of the three tensors alone, with its data-free set-up done."""
    extra = {"setup": learner.call("gpu_setup", learner.tier)} if learner.has("gpu_setup") else {}
    setup = inspect.signature(learner.module.gpu).parameters.get("setup")
    if setup and setup.default is setup.empty and "setup" not in {*extra, *learner.params}:
        raise InputError("it takes `setup`: define gpu_setup(), or remove that argument")
    return lambda *tensors: learner.call("gpu", *tensors, **extra)


def call_on_the_stand_in(
    learner: Learner, name: str, arguments: dict[str, Any], races: standin.Races
) -> StandInReply[Any]:
    """Installs the stand-in for CUDA, and then calls the task of that name."""
    if not learner.state.get("emulated"):
        standin.install(races)
        learner.state["emulated"] = True
    try:
        return StandInReply([pkgutil.resolve_name(name)(learner, **arguments)], standin.caveats())
    except Exception as error:
        if reason := standin.why_not_checked(error):
            return StandInReply(cannot_run=reason)
        raise


def build_grid(learner: Learner) -> bytes:
    from sutro_check import gridmodel

    program = learner.call("grid", learner.tier)
    if isinstance(program, dict):  # upstream's generators make the JSON document itself
        return json.dumps(program).encode()
    if not isinstance(program, gridmodel.Program):
        raise InputError(f"it returned {type(program).__name__}, not a grid program")
    return gridmodel.dumps(program, lines=True)


def as_arrays(returned: Any) -> Outputs:
    """Whatever a learner returned, as NumPy arrays by name."""
    return {str(name): _as_array(name, value) for name, value in named(returned).items()}


def named(returned: Any) -> Mapping[Any, Any]:
    return returned if isinstance(returned, Mapping) else {"labels": returned}


def _as_array(name: object, value: Any) -> Array:
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, TypeError) as error:
        raise InputError(f"it returned {name} that make no NumPy array: {error}") from None
    if array.dtype.kind not in NUMERIC_KINDS or array.itemsize > 8:
        kind = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise InputError(f"it returned {kind} as {name}, which must be an array of numbers")
    return array
