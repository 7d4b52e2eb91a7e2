// The differentiable ops, as their formulas from core/ run on whole tensors.
#pragma once

#include <ATen/ops/stack.h>

#include "ops/coding.h"
#include "ops/pairwise.h"
#include "ops/tensor_math.h"

namespace detops::formulas {

using at::Tensor;
using Arguments = std::vector<c10::IValue>;  // In the order of the op's schema.

// [..., N, 4K] as four of [..., N, K].
template <typename T>
std::vector<Tensor> fields_of(const Tensor& boxes) {
  return boxes.to(kScalarType<T>).unflatten_symint(-1, {boxes.sym_size(-1) / 4, 4}).unbind(-1);
}

// An axis at a time, since ATen is slow along a last dimension of 2.
template <typename T>
Tensor coded(const Arguments& arguments, const Coding& coding, bool encode,
             const OptionalTensor& image_size) {
  using V = Whole<T>;
  const Tensor& values = arguments[1].toTensor();
  const auto anchors = fields_of<T>(arguments[0].toTensor());
  auto fields = fields_of<T>(values);
  for (const int axis : {0, 1}) {
    const AxisPair<V> anchor{{anchors[axis]}, {anchors[axis + 2]}},
        given{{fields[axis]}, {fields[axis + 2]}};
    const AxisCoder<V> coder(
        coding, [&](double x, double y) { return constant(given.first, axis == 0 ? x : y); });
    AxisPair<V> result = encode ? coder.encode(anchor, given) : coder.decode(anchor, given);
    if (image_size) {
      Tensor size = image_size->detach().select(-1, 1 - axis).to(values.device(), kScalarType<T>);
      while (size.dim() < values.dim()) size = size.unsqueeze(-1);
      const V limit = coder.limit({size});
      result = {coder.fit(result.first, limit), coder.fit(result.second, limit)};
    }
    fields[axis] = result.first.tensor, fields[axis + 2] = result.second.tensor;
  }
  return at::stack(fields, -1).flatten(-2);
}

inline Coding coding_of(const c10::IValue& weights, double bbox_xform_clip) {
  return Checker("backward").coding(weights.toDoubleVector(), bbox_xform_clip);
}

template <typename T, IouKind kKind>
Tensor compared(const Arguments& arguments, BoxFormat format, double eps) {
  const auto prepared = [&](const c10::IValue& boxes, int64_t other_dim) {
    const auto fields = boxes.toTensor().to(kScalarType<T>).unsqueeze(other_dim).unbind(-1);
    const Box<Whole<T>> box{{fields[0]}, {fields[1]}, {fields[2]}, {fields[3]}};
    return pairwise_box<kKind>(corners(box, format));
  };
  return pairwise_iou<kKind>(prepared(arguments[0], -2), prepared(arguments[1], -3), T(eps)).tensor;
}

template <typename T>
Tensor of_op(std::string_view op, const Arguments& a) {
  if (op == "detops::encode_boxes") return coded<T>(a, coding_of(a[2], 0), true, std::nullopt);
  if (op == "detops::decode_boxes") {
    return coded<T>(a, coding_of(a[2], a[3].toDouble()), false, a[4].toOptional<Tensor>());
  }
  if (op == "detops::bbox_transform") {
    const Coding coding = coding_of(a[5], a[7].toDouble());
    return coded<T>(a, coding.as_arm(a[3].toDouble(), a[4].toBool(), a[6].toBool()), false,
                    a[2].toTensor());
  }
  if (op == "detops::box_iou")
    return compared<T, IouKind::plain>(a, parse_format(a[2].toStringView()), 0);
  if (op == "detops::generalized_box_iou")
    return compared<T, IouKind::generalized>(a, BoxFormat::xyxy, 0);
  if (op == "detops::distance_box_iou") {
    return compared<T, IouKind::distance>(a, BoxFormat::xyxy, a[2].toDouble());
  }
  return compared<T, IouKind::complete>(a, BoxFormat::xyxy, a[2].toDouble());
}

}  // namespace detops::formulas
