#include "ops/host_fallback.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include <atomic>

namespace detops {
namespace {

// The arguments that Checker::setting lets stay on the CPU.
bool is_setting(std::string_view name) {
  return name == "iou_threshold" || name == "scores_threshold" || name == "class_thresholds" ||
         name == "image_size" || name == "valid_counts" || name == "level_sizes" ||
         name == "letterbox";
}

// torch.ops would print a C++ warning rather than raise a Python one. So the warning is an op,
// which the Python package takes over.
void warn_once(at::Device device) {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  torch::jit::Stack stack{
      c10::str("torchops has no kernels for ", device.type(),
               " tensors in this build, so it computes on the CPU and copies the results back")};
  c10::Dispatcher::singleton().findSchemaOrThrow("detops::_warn", "").callBoxed(stack);
}

TORCH_LIBRARY_FRAGMENT(detops, library) {
  library.def("_warn(str message) -> ()", [](std::string_view message) { TORCH_WARN(message); });
}

}  // namespace

at::Tensor overlap_threshold_on_host(const at::Tensor& threshold) {
  return threshold.is_cpu() ? threshold : threshold.cpu().to(at::kDouble).nan_to_num(1).clamp(0, 1);
}

void host_fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::AutoDispatchBelowAutograd detached;
  const auto& parameters = op.schema().arguments();
  const std::string_view name = std::string_view(op.schema().name()).substr(sizeof("detops::") - 1);
  c10::IValue* arguments = stack->data() + stack->size() - parameters.size();
  const at::Device device = arguments[0].toTensor().device();

  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!arguments[i].isTensor()) continue;
    const at::Tensor tensor = arguments[i].toTensor();
    const std::string& parameter = parameters[i].name();
    TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_quantized() && !tensor.is_nested(),
                name, ": ", parameter, " must be a plain dense tensor, got ", tensor.toString());
    TORCH_CHECK(tensor.device() == device || (tensor.is_cpu() && is_setting(parameter)), name, ": ",
                parameter, " must be on the device of ", parameters[0].name(), " (", device,
                "), got ", tensor.device());
    arguments[i] = parameter == "iou_threshold" ? overlap_threshold_on_host(tensor) : tensor.cpu();
  }
  warn_once(device);
  op.callBoxed(stack);
  for (auto result = stack->end() - op.schema().returns().size(); result != stack->end();
       ++result) {
    // Only on the CPU does torch keep a shuffle's result channels-last.
    *result = result->toTensor().to(device, result->toTensor().scalar_type(), false, false,
                                    at::MemoryFormat::Contiguous);
  }
}

}  // namespace detops
