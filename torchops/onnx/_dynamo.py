"""Writes nodes for `torch.onnx.export(..., dynamo=True)`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import ir, opset18

from torchops.onnx._graph import ONNX_TYPES, Graph, Value
from torchops.onnx._table import overload, translate

_TORCH_TYPES = {number: dtype for dtype, number in ONNX_TYPES.items()}
# The exporter does not name what is in a loop's body, and a name must not hide an outer one.
_NAMES = (f"torchops_{number}" for number in itertools.count())


class _DynamoGraph(Graph):
    opset = 18

    def __init__(self) -> None:
        self._bodies: list[list[ir.Node]] = []

    def _node(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], outputs: int = 1
    ) -> Sequence[Any]:
        if "value" in attributes:
            attributes = {"value": ir.tensor(attributes["value"].numpy())}
        if not self._bodies:  # The exporter records calls to onnxscript's opsets.
            result = getattr(opset18, name)(*inputs, **attributes)
            node = (result[0] if isinstance(result, Sequence) else result).producer()
            # It repeats a Loop's first two inputs, and gives it one output whatever its state.
            node.resize_inputs(len(inputs))
            for position, value in enumerate(inputs):
                node.replace_input_with(position, value)
            node.resize_outputs(outputs)
            return node.outputs
        results = [ir.Value(name=next(_NAMES)) for _ in range(outputs)]
        self._bodies[-1].append(
            ir.node(
                name, inputs, attributes, outputs=results, version=self.opset, name=next(_NAMES)
            )
        )
        return results

    def _producer(self, raw: Any) -> tuple[str, Sequence[Any], list[int] | None]:
        if (node := raw.producer()) is None:
            return "", [], None
        perm = node.attributes.get("perm")
        return node.op_type, node.inputs, perm and list(perm.value)

    def _loop(
        self,
        inputs: list[Any],
        state_types: list[torch.dtype],
        body: Callable[[list[Any]], list[Any]],
    ) -> Sequence[Any]:
        def declared(value: ir.Value, dtype: torch.dtype, shape: list[None]) -> ir.Value:
            value.dtype, value.shape = ir.DataType(ONNX_TYPES[dtype]), ir.Shape(shape)
            return value

        carried: list[Any] = [(torch.bool, []), *((dtype, [None]) for dtype in state_types)]
        given: list[Any] = [(torch.int64, []), *carried]
        parameters = [declared(ir.Value(name=next(_NAMES)), *kind) for kind in given]
        self._bodies.append([])
        results = [
            declared(value, *kind)
            for value, kind in zip(body(parameters[2:]), carried, strict=True)
        ]
        graph = ir.Graph(parameters, results, nodes=self._bodies.pop(), name=next(_NAMES))
        return self._node("Loop", inputs, {"body": graph}, len(state_types))


def translator(name: str) -> Callable[..., Any]:
    """What the exporter calls for the op `name`."""
    parameters = overload(name)._schema.arguments

    def translated(*args: Any, **kwargs: Any) -> Any:
        graph = _DynamoGraph()

        def wrapped(argument: Any) -> Any:
            if not isinstance(argument, ir.Value):
                return argument
            # A symbolic size has no dtype yet.
            dtype = torch.int64 if argument.dtype is None else _TORCH_TYPES[argument.dtype]
            shape = None if argument.shape is None else list(argument.shape)
            return Value(graph, argument, dtype, shape)

        rest = [kwargs.get(each.name, each.default_value) for each in parameters[len(args) :]]
        return translate(name, [wrapped(argument) for argument in (*args, *rest)])

    return translated
