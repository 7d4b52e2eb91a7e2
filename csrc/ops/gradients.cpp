// Gradients. The forward pass is always the fused kernel. The backward pass differentiates the same
// formula from core/, run on whole tensors, so it works on any device and to any order.
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/coding.h"
#include "ops/pairwise.h"
#include "ops/tensor_math.h"

namespace detops {

using at::Tensor;

namespace {

using Arguments = std::vector<c10::IValue>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// [..., 4K] as two of [..., K, 2].
template <typename T>
AxisPair<Whole<T>> axis_pairs(const Tensor& boxes) {
  const auto halves =
      boxes.to(kScalarType<T>).unflatten_symint(-1, {boxes.sym_size(-1) / 4, 2, 2}).unbind(-2);
  return {{halves[0]}, {halves[1]}};
}

template <typename T>
Tensor coded(const Arguments& arguments, const Coding& coding, bool encode,
             const OptionalTensor& image_size) {
  using V = Whole<T>;
  const Tensor& values = arguments[1].toTensor();
  const AxisPair<V> anchor = axis_pairs<T>(arguments[0].toTensor()), given = axis_pairs<T>(values);
  const AxisCoder<V> coder(coding, [&](double x, double y) {
    return V{at::stack({constant(given.first, x).tensor, constant(given.first, y).tensor})};
  });
  AxisPair<V> result = encode ? coder.encode(anchor, given) : coder.decode(anchor, given);
  if (image_size) {
    Tensor size = image_size->detach().to(values.device(), kScalarType<T>).flip(-1);
    while (size.dim() <= values.dim()) size = size.unsqueeze(-2);
    const V limit = coder.limit({size});
    result = {coder.fit(result.first, limit), coder.fit(result.second, limit)};
  }
  return at::cat({result.first.tensor, result.second.tensor}, -1).flatten(-2);
}

Coding coding_of(const c10::IValue& weights, double bbox_xform_clip) {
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
Tensor formula(std::string_view op, const Arguments& a) {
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

void call_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Arguments* stack) {
  const at::AutoDispatchBelowADInplaceOrView below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

// Records an op's call for backward.
struct Recorded : torch::autograd::Function<Recorded> {
  static Tensor forward(AutogradContext* context, at::TensorList inputs,
                        const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        Arguments arguments) {
    Arguments settings = arguments;
    variable_list tensors;
    for (c10::IValue& setting : settings) {
      tensors.push_back(setting.isTensor() ? std::exchange(setting, {}).toTensor() : Tensor());
    }
    // A shuffle's gradient does not depend on its input, which can then be freed.
    if (inputs.size() > 1) context->save_for_backward(tensors);
    context->saved_data["op"] = op.schema().name();
    context->saved_data["settings"] = c10::ivalue::Tuple::create(std::move(settings));
    call_kernel(op, keys, &arguments);
    return arguments[0].toTensor();
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_grads) {
    const std::string& op = context->saved_data["op"].toStringRef();
    Arguments arguments = context->saved_data["settings"].toTupleRef().elements().vec();
    const variable_list tensors = context->get_saved_variables();
    variable_list grads = tensors.empty() ? unshuffled(op, arguments, output_grads[0])
                                          : derived(op, arguments, tensors, output_grads[0]);
    grads.resize(grads.size() + 3);  // None for the other parameters of forward.
    return grads;
  }

  static variable_list unshuffled(std::string_view op, Arguments& arguments, const Tensor& grad) {
    arguments[0] = grad;
    const bool widen = op == "detops::pixel_shuffle";
    const char* inverse = widen ? "detops::pixel_unshuffle" : "detops::pixel_shuffle";
    c10::Dispatcher::singleton().findSchemaOrThrow(inverse, "").callBoxed(arguments);
    return {arguments[0].toTensor()};
  }

  static variable_list derived(std::string_view op, Arguments& arguments,
                               const variable_list& tensors, const Tensor& grad) {
    const bool higher_order = at::GradMode::is_enabled();
    const at::AutoGradMode recording(true);
    variable_list wanted;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].defined()) continue;
      // An alias each, so that a tensor that is passed twice gets each gradient once.
      arguments[i] = tensors[i].alias();
      if (i < 2 && tensors[i].requires_grad()) wanted.push_back(arguments[i].toTensor());
    }
    const Tensor output = with_precision(compute_type(tensors[0], tensors[1]), [&](auto number) {
      return formula<decltype(number)>(op, arguments);
    });
    const variable_list found = torch::autograd::grad(
        {output}, wanted, {grad.to(output.scalar_type())}, higher_order, higher_order);
    return {tensors[0].requires_grad() ? found.front() : Tensor(),
            tensors[1].requires_grad() ? found.back() : Tensor()};
  }
};

// The autograd kernel of an op whose first kInputs arguments are differentiable.
template <size_t kInputs>
void with_gradients(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Arguments* stack) {
  const auto first = stack->end() - op.schema().arguments().size();
  bool record = false;
  for (size_t i = 0; i < kInputs; ++i) {
    const Tensor& input = first[i].toTensor();
    TORCH_CHECK_NOT_IMPLEMENTED(!input._fw_grad(0).defined(), op.schema().name(),
                                " has no forward-mode derivative");
    record |= input.requires_grad() && at::GradMode::is_enabled();
  }
  const c10::IValue& last = stack->back();  // box_iou's fmt
  if (!record || (last.isString() && is_rotated(parse_format(last.toStringView())))) {
    return call_kernel(op, keys, stack);
  }
  Arguments arguments(first, stack->end());
  stack->erase(first, stack->end());
  variable_list inputs;
  for (size_t i = 0; i < kInputs; ++i) inputs.push_back(arguments[i].toTensor());
  stack->emplace_back(Recorded::apply(at::TensorList(inputs), op, keys, std::move(arguments)));
}

}  // namespace

TORCH_LIBRARY_IMPL(detops, Autograd, library) {
  for (const char* op : {"decode_boxes", "encode_boxes", "bbox_transform", "box_iou",
                         "generalized_box_iou", "distance_box_iou", "complete_box_iou"}) {
    library.impl(op, torch::CppFunction::makeFromBoxedFunction<&with_gradients<2>>());
  }
  for (const char* op : {"pixel_shuffle", "pixel_unshuffle"}) {
    library.impl(op, torch::CppFunction::makeFromBoxedFunction<&with_gradients<1>>());
  }
}

}  // namespace detops
