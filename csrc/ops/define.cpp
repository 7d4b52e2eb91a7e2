#include "ops/define.h"

#include "ops/host_fallback.h"

namespace detops {

constexpr const char* kFakeKernels = "torchops._fakes";

std::string define(torch::Library& library, const char* schema) {
  const std::string name(schema, std::string_view(schema).find('('));
  library.set_python_module(kFakeKernels);
  library.def(schema, {at::Tag::pt2_compliant_tag});
  library.impl(name.c_str(),
               torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd,
                               torch::CppFunction::makeFromBoxedFunction<&host_fallback>()));
  return name;
}

void define_detached(torch::Library& library, const char* schema) {
  library.impl(define(library, schema).c_str(),
               torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
}

// Claims the namespace. Each family adds its ops in a fragment.
TORCH_LIBRARY(detops, library) {
  library.set_python_module(kFakeKernels);
}

}  // namespace detops
