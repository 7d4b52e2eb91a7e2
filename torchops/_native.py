"""How wrappers and layers call the ops."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_tracing
from torch.compiler import is_compiling

from torchops import _capture
from torchops._library import ops
from torchops._torchscript import register_builtin


def native(
    name: str,
    caller: str | None = None,
    renamed: Mapping[str, str] | None = None,
    tensor_thresholds: bool = False,
) -> Callable[..., Any]:
    """The op `name` as a function. To TorchScript it is the op itself.

    Args:
        name: as in `torch.ops.detops`.
        caller: the name that errors give, if the user does not know the op by its own.
        renamed: the caller's names for the op's arguments, where they differ.
        tensor_thresholds: lets compiled code pass tensors for floats. Only for detached ops.
    """
    op = getattr(ops, name).default
    dispatch = op._op  # The Python frame around this would add a twentieth to a small call.
    parameters = _capture.Parameters.of(op)
    names, defaults = zip(*parameters.defaults.items(), strict=True)
    twin = _capture.define_tensor_twin(op) if tensor_thresholds else None

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return _capture.call_compiled(op, twin, parameters, args, kwargs)
        try:
            if _is_tracing():
                return _capture.call_traced(op, parameters, args, kwargs)
            if kwargs:  # torch matches keywords several times more slowly.
                return dispatch(*args, *map(kwargs.get, names[len(args) :], defaults[len(args) :]))
            return dispatch(*args)
        except (RuntimeError, ValueError) as error:
            plain = _type_error(op, parameters.bind(args, kwargs)) or error
            raise _reworded(plain, name, caller or name, renamed or {}) from None

    # torch.compile limits the graphs that it makes for one code object, so each op gets its own.
    call.__code__ = call.__code__.replace(co_name=name)
    register_builtin(call, op.name())
    return call


def _type_error(op: Any, given: dict[str, Any]) -> TypeError | None:
    """What to say in place of torch's dump of the schema, if an argument has the wrong type."""
    for parameter in op._schema.arguments:
        value = given[parameter.name]
        optional = isinstance(parameter.type, torch.OptionalType)
        kind = (parameter.type.getElementType() if optional else parameter.type).kind()
        accepts, expected = _ACCEPTED.get(kind, (None, None))
        if accepts is None or accepts(value) or (optional and value is None):
            continue
        got = "None" if value is None else type(value).__name__
        advice = ": pass a tensor" if kind == "TensorType" else ""
        name = op.name().removeprefix("detops::")
        return TypeError(f"{name}: {parameter.name} must be {expected}, got {got}{advice}")
    return None


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and all(size == 1 for size in getattr(value, "shape", ()))


# By schema type.
_ACCEPTED: dict[str, tuple[Callable[[Any], bool], str]] = {
    "TensorType": (lambda value: isinstance(value, Tensor), "a torch.Tensor"),
    "FloatType": (_is_number, "a number"),
    "IntType": (lambda value: _is_number(value) and hasattr(value, "__index__"), "an integer"),
    "StringType": (lambda value: isinstance(value, str), "a string"),
}


def _reworded(error: Exception, name: str, caller: str, renamed: Mapping[str, str]) -> Exception:
    """`error` with the caller's names for the op and its arguments."""
    op, _, complaint = str(error).partition(": ")
    if op == name:
        # An argument is named as the subject, or as the one whose device the subject must share.
        subjects = r"^\w+|(?<=device of )\w+"
        complaint = re.sub(subjects, lambda word: renamed.get(word[0], word[0]), complaint)
        error.args = (f"{caller}: {complaint}",)
    return error
