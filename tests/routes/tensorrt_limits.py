"""TensorRT 10.15's limits, as far as a graph shows them.

They are from docs/operators.md in onnx/onnx-tensorrt. Only operators that torchops writes are here.
"""

import onnx
from onnx import TensorProto, numpy_helper

OPSETS = range(9, 25)
TOP_K_LIMIT = 3840
FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
NUMBERS = FLOATS | {TensorProto.INT32, TensorProto.INT64}
FLAGS = {TensorProto.BOOL}
REDUCTIONS = ["ReduceMax", "ReduceSum"]
# The types that each takes as its first input.
TYPES = {
    **dict.fromkeys(["CumSum", "NonMaxSuppression", "NonZero"], FLOATS),
    **dict.fromkeys(["Exp", "MatMul", "Softmax", "Sqrt"], FLOATS),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Mod", "Neg", "Range", *REDUCTIONS], NUMBERS),
    **dict.fromkeys(["Equal", "Less", "LessOrEqual", "ArgMax", "TopK", "ScatterElements"], NUMBERS),
    **dict.fromkeys(["ConstantOfShape", "Min", "Pad", "ScatterND"], NUMBERS),
    **dict.fromkeys(["And", "Or", "Not", "Where"], FLAGS),
    **dict.fromkeys(["Cast", "Concat", "Expand", "Gather", "GatherElements"], NUMBERS | FLAGS),
    **dict.fromkeys(["Identity", "Reshape", "Shape", "Slice", "Split"], NUMBERS | FLAGS),
    **dict.fromkeys(["GatherND", "Squeeze", "Transpose", "Unsqueeze"], NUMBERS | FLAGS),
}
CONSTANT_AXES = {"CumSum", "Squeeze", "Unsqueeze", *REDUCTIONS}


def violations(proto):
    """A line for each limit that the model is seen to pass."""
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    described = [*graph.input, *graph.value_info, *graph.output]
    tensors = {value.name: value.type.tensor_type for value in described}
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"
    }
    types = {name: tensor.elem_type for name, tensor in tensors.items()} | {
        tensor.name: tensor.data_type for tensor in graph.initializer
    }

    found = [f"opset {each.version}" for each in proto.opset_import if each.version not in OPSETS]
    for node in graph.node:
        name = node.op_type
        if name == "Constant":
            continue
        if types[node.input[0]] not in TYPES.get(name, ()):
            found.append(f"{name} of {TensorProto.DataType.Name(types[node.input[0]])}")
        if name in CONSTANT_AXES and not set(node.input[1:]) <= set(constants):
            found.append(f"{name} along an axis that is not constant")
        if name == "TopK" and _top_k(node, constants, tensors) >= TOP_K_LIMIT:
            found.append(f"TopK of {TOP_K_LIMIT} or more")
        # Its default of 0 would drop scores that ONNX keeps.
        if name == "NonMaxSuppression" and len(node.input) < 5:
            found.append("NonMaxSuppression without a score threshold")
    return found


def _top_k(node, constants, tensors):
    """0 if it depends on the data."""
    if node.input[1] in constants:
        return numpy_helper.to_array(constants[node.input[1]]).item()
    return max((size.dim_value for size in tensors[node.output[1]].shape.dim[-1:]), default=0)
