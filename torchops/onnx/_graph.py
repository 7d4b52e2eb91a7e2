"""A small way to write ONNX nodes, so that each translation serves both of torch's exporters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

NO_LIMIT = 2**31 - 1  # OpenVINO and TensorRT hold counts in 32 bits.

# TensorProto.DataType
ONNX_TYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.uint16: 4,
    torch.int16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.float64: 11,
    torch.uint32: 12,
    torch.uint64: 13,
    torch.bfloat16: 16,
}


def _operator(name: str, result: torch.dtype | None = None, reflected: bool = False) -> Any:
    def apply(self: Value, other: Operand) -> Value:
        operands = [self, self.graph.value(other, self.dtype)]
        return self.graph.op(name, *(operands[::-1] if reflected else operands), dtype=result)

    return apply


@dataclass(eq=False)
class Value:
    """A tensor in the graph. Numbers that meet it in an operator are rounded to its dtype."""

    graph: Graph
    raw: Any  # The exporter's own object.
    dtype: torch.dtype
    # Known only for an op's arguments. A size that is not an int is dynamic.
    declared_shape: Sequence[Any] | None = None

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __floordiv__, __mod__ = _operator("Div"), _operator("Mod")  # For integers of one sign.
    __and__, __or__ = _operator("And"), _operator("Or")
    # OpenVINO's Greater and GreaterOrEqual are true for NaN, so only their mirror images are used.
    __lt__, __le__ = _operator("Less", torch.bool), _operator("LessOrEqual", torch.bool)
    __gt__ = _operator("Less", torch.bool, reflected=True)
    __ge__ = _operator("LessOrEqual", torch.bool, reflected=True)
    equals = _operator("Equal", torch.bool)

    def __invert__(self) -> Value:
        return self.apply("Not")

    def __getitem__(self, index: Value | int) -> Value:
        """Rows, by their positions or by a mask."""
        if isinstance(index, Value) and index.dtype == torch.bool:
            index = index.nonzero()
        return self.take(index, 0)

    @property
    def sizes(self) -> Sequence[Any]:
        if self.declared_shape is None:
            raise NotImplementedError("ONNX export needs this op's ranks: trace it, do not script")
        return self.declared_shape

    def apply(self, name: str, *others: Value, **attributes: Any) -> Value:
        return self.graph.op(name, self, *others, **attributes)

    def to(self, dtype: torch.dtype) -> Value:
        return self.apply("Cast", to=ONNX_TYPES[dtype], dtype=dtype)

    def take(self, index: Value | int | list[int], axis: int) -> Value:
        return self.apply("Gather", self.graph.value(index), axis=axis)

    def take_along(self, index: Value, axis: int) -> Value:
        return self.apply("GatherElements", index, axis=axis)

    def put_along(self, index: Value, updates: Value, axis: int = 0) -> Value:
        return self.apply("ScatterElements", index, updates, axis=axis)

    def columns(self, count: int) -> list[Value]:
        return [self.take(column, -1) for column in range(count)]

    def shape(self) -> Value:
        return self.apply("Shape", dtype=torch.int64)

    def size(self, axis: int = 0) -> Value:
        return self.shape()[axis]

    def reshape(self, *sizes: Value | int) -> Value:
        """A size is a number, or a value that holds one or several."""
        if all(isinstance(size, int) for size in sizes):
            return self.apply("Reshape", self.graph.value(list(sizes)))
        return self.apply("Reshape", self.graph.vector(*sizes), allowzero=1)

    def unsqueeze(self, axis: int) -> Value:
        return self._along("Unsqueeze", axis, 13)

    def squeeze(self, axis: int) -> Value:
        return self._along("Squeeze", axis, 13)

    def swapped(self) -> Value:
        """`[B, X, Y]` as `[B, Y, X]`."""
        return self.before_swap() or self.apply("Transpose", perm=[0, 2, 1])

    def before_swap(self) -> Value | None:
        """`swapped()` for free, if this is a slice of a tensor that has just been swapped.

        In eager mode that is a view, but runtimes would copy the whole tensor.
        """
        name, inputs, perm = self.graph._producer(self.raw)
        if name == "Transpose" and perm == [0, 2, 1]:
            return Value(self.graph, inputs[0], self.dtype)
        if name != "Slice" or len(inputs) < 4:
            return None
        whole = Value(self.graph, inputs[0], self.dtype).before_swap()
        starts, ends, axes, *steps = (Value(self.graph, raw, torch.int64) for raw in inputs[1:])
        return whole and whole.apply(
            "Slice", starts, ends, self.graph.value([0, 2, 1])[axes], *steps
        )

    def zeros(self, *sizes: Value | int) -> Value:
        zero = torch.zeros(1, dtype=self.dtype)
        return self.graph.vector(*sizes).apply("ConstantOfShape", value=zero, dtype=self.dtype)

    def padded(self, filler: float, rank: int = 2, count: Value | int = 1) -> Value:
        """With `count` more places at the end of the last axis."""
        pads = self.graph.vector(*[0] * (2 * rank - 1), count)
        return self.apply("Pad", pads, self.graph.value(filler, self.dtype))

    def append(self, number: float) -> Value:
        return self.graph.concat([self, self.graph.value([number], self.dtype)])

    def expand(self, *sizes: Value | int) -> Value:
        return self.apply("Expand", self.graph.vector(*sizes))

    def first(self, count: Value | int | None) -> Value:
        """`self[:count]`."""
        return self if count is None else self.slice(0, count)

    def slice(self, start: Value | int, end: Value | int = NO_LIMIT, axis: int = 0) -> Value:
        return self.apply("Slice", *map(self.graph.vector, (start, end, axis)))

    def sum(self, axis: int, keepdims: bool = False) -> Value:
        return self._along("ReduceSum", axis, 13, keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool = False) -> Value:
        """Runtimes differ on what NaN does to this and to `argmax`."""
        return self._along("ReduceMax", axis, 18, keepdims=int(keepdims))

    def argmax(self, axis: int) -> Value:
        """The first of the largest. The axis stays."""
        return self.apply("ArgMax", axis=axis, keepdims=1, dtype=torch.int64)

    def count(self, axis: int) -> Value:
        """Of flags, as a float. The axis stays."""
        return self.to(torch.float32).sum(axis, keepdims=True)

    def any(self, axis: int) -> Value:
        return self.to(torch.float32).sum(axis) > 0

    def cumsum(self, axis: int = 0) -> Value:
        """Of flags or counts, up to 2^24: TensorRT adds up only floats."""
        return self.to(torch.float32).apply("CumSum", self.graph.value(axis)).to(torch.int64)

    def top_k(self, count: Value) -> tuple[Value, Value]:
        """The last axis's largest values and their positions. OpenVINO orders ties as it likes."""
        inputs = [self.raw, self.graph.vector(count).raw]
        values, positions = self.graph._node("TopK", inputs, {}, outputs=2)
        return Value(self.graph, values, self.dtype), Value(self.graph, positions, torch.int64)

    def _along(self, name: str, axis: int, input_since: int, **attributes: Any) -> Value:
        """For operators whose axes were an attribute before the opset `input_since`."""
        if self.graph.opset < input_since:
            return self.apply(name, axes=[axis], **attributes)
        return self.apply(name, self.graph.value([axis]), **attributes)

    def nonzero(self) -> Value:
        # TensorRT documents NonZero for floats only.
        return self.to(torch.float32).apply("NonZero", dtype=torch.int64)[0]

    def arange(self) -> Value:
        """0, 1, ... up to this number."""
        return self.graph.op("Range", self.graph.value(0), self, self.graph.value(1))

    def positions(self) -> Value:
        """0, 1, ... for each row."""
        return self.size().arange()

    def is_nan(self) -> Value:
        return ~self.equals(self)

    def where(self, condition: Value, otherwise: Operand) -> Value:
        other = self.graph.value(otherwise, self.dtype)
        return self.graph.op("Where", condition, self, other, dtype=self.dtype)

    def unless(self, condition: Value, replacement: Operand) -> Value:
        return self.graph.value(replacement, self.dtype).where(condition, self)

    # Runtimes differ on what Min, Max and Clip make of NaN. These keep a NaN in `self`.
    def at_most(self, limit: Operand) -> Value:
        return self.unless(self > limit, limit)

    def at_least(self, limit: Operand) -> Value:
        return self.unless(self < limit, limit)


Operand = Value | float | list[Any]
Cap = Value | int | None
# A loop's state is several values of one dimension each. TensorRT needs their sizes constant.
Condition = Callable[..., Value]
Step = Callable[..., Sequence[Value]]


class Graph(ABC):
    """Where nodes go. Inside `loop`'s `step`, that is the loop's body."""

    opset: int

    @abstractmethod
    def _node(
        self, name: str, inputs: list[Any], attributes: dict[str, Any], outputs: int = 1
    ) -> Sequence[Any]:
        """Adds a node, and returns its outputs."""

    @abstractmethod
    def _producer(self, raw: Any) -> tuple[str, Sequence[Any], list[int] | None]:
        """The operator that made a value, its inputs, and its `perm` if it has one."""

    @abstractmethod
    def _loop(
        self,
        inputs: list[Any],
        state_types: list[torch.dtype],
        body: Callable[[list[Any]], list[Any]],
    ) -> Sequence[Any]:
        """Adds a Loop. `body` takes the state, and returns the condition and the next state."""

    def op(
        self, name: str, *inputs: Value, dtype: torch.dtype | None = None, **attributes: Any
    ) -> Value:
        """Adds a node. Its output has the dtype of its first input unless another is given."""
        (raw,) = self._node(name, [value.raw for value in inputs], attributes)
        return Value(self, raw, dtype or inputs[0].dtype)

    def value(self, operand: Operand, dtype: torch.dtype = torch.int64) -> Value:
        if isinstance(operand, Value):
            return operand
        return self.op("Constant", value=torch.tensor(operand, dtype=dtype), dtype=dtype)

    def vector(self, *parts: Value | int) -> Value:
        return self.concat(
            [part.reshape(-1) if isinstance(part, Value) else self.value([part]) for part in parts]
        )

    def concat(self, parts: Sequence[Value], axis: int = 0) -> Value:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def loop(self, state: Sequence[Value], condition: Condition, step: Step) -> list[Value]:
        """`while condition(*state): state = step(*state)`, returning the last state."""
        types = [value.dtype for value in state]

        def wrapped(raws: Sequence[Any]) -> list[Value]:
            return [Value(self, raw, dtype) for raw, dtype in zip(raws, types, strict=True)]

        def body(raws: list[Any]) -> list[Any]:
            following = step(*wrapped(raws))
            return [value.raw for value in (condition(*following), *following)]

        inputs = [self.value(NO_LIMIT), condition(*state), *state]
        return wrapped(self._loop([value.raw for value in inputs], types, body))
