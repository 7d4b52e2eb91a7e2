// Gradients. The forward pass is always the fused kernel. The backward pass differentiates the same
// formula from core/, run on whole tensors, so it works on any device and to any order.
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/headeronly/version.h>

#include "ops/define.h"
#include "ops/formulas.h"

namespace detops {

using at::Tensor;

namespace {

using formulas::Arguments;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

void call_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Arguments* stack) {
  const at::AutoDispatchBelowADInplaceOrView below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

variable_list unshuffled(std::string_view op, Arguments& arguments, const Tensor& grad) {
  arguments[0] = grad;
  const bool widen = op == "detops::pixel_shuffle";
  const char* inverse = widen ? "detops::pixel_unshuffle" : "detops::pixel_shuffle";
  c10::Dispatcher::singleton().findSchemaOrThrow(inverse, "").callBoxed(arguments);
  return {arguments[0].toTensor()};
}

variable_list derived(std::string_view op, Arguments& arguments, const variable_list& tensors,
                      const Tensor& grad) {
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
    return formulas::of_op<decltype(number)>(op, arguments);
  });
  const variable_list found = torch::autograd::grad(
      {output}, wanted, {grad.to(output.scalar_type())}, higher_order, higher_order);
  return {tensors[0].requires_grad() ? found.front() : Tensor(),
          tensors[1].requires_grad() ? found.back() : Tensor()};
}

// Before torch 2.14, Inductor's CPU code for the IoUs' gradients can be wrong: it shares one local
// buffer among the rows of a tile. There, a graph gets this op in place of the formula.
std::tuple<Tensor, Tensor> opaque_iou_gradients(std::string_view op, const Tensor& boxes1,
                                                const Tensor& boxes2, std::string_view fmt,
                                                double eps, const Tensor& grad) {
  const auto keys = c10::impl::tls_local_dispatch_key_set();
  const c10::impl::ForceDispatchKeyGuard with_autograd(
      keys.included_, keys.excluded_ - c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  const at::NoGradGuard first_order;
  Arguments arguments{{}, {}, op == "detops::box_iou" ? c10::IValue(fmt) : c10::IValue(eps)};
  const variable_list grads = derived(
      op, arguments, {boxes1.detach().requires_grad_(), boxes2.detach().requires_grad_()}, grad);
  return {grads[0].contiguous(), grads[1].contiguous()};
}

variable_list derived_for_inductor(const std::string& op, Arguments& arguments,
                                   const variable_list& tensors, const Tensor& grad) {
  const bool traced = grad.key_set().has(c10::DispatchKey::Python) && !at::GradMode::is_enabled();
  if (std::pair(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR) >= std::pair(2, 14) || !traced ||
      !grad.is_cpu() || !op.ends_with("box_iou")) {
    return derived(op, arguments, tensors, grad);
  }
  const c10::IValue& last = arguments.back();
  Arguments stack{
      op,  tensors[0], tensors[1], last.isString() ? last : "xyxy", last.isDouble() ? last : 0.0,
      grad};
  const at::AutoDispatchBelowAutograd below;
  c10::Dispatcher::singleton().findSchemaOrThrow("detops::_iou_gradients", "").callBoxed(stack);
  return {stack[0].toTensor(), stack[1].toTensor()};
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
    variable_list grads = tensors.empty()
                              ? unshuffled(op, arguments, output_grads[0])
                              : derived_for_inductor(op, arguments, tensors, output_grads[0]);
    grads.resize(grads.size() + 3);  // None for the other parameters of forward.
    return grads;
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

TORCH_LIBRARY_FRAGMENT(detops, library) {
  library.impl(define(library,
                      "_iou_gradients(str op, Tensor boxes1, Tensor boxes2, str fmt, float eps, "
                      "Tensor grad) -> (Tensor, Tensor)")
                   .c_str(),
               torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(opaque_iou_gradients)));
}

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
