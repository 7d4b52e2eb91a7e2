// Runs a saved TorchScript head with no Python:
//
//   detect <libdetops.so> <head.pt> [images]
//
// torchops.library_path() gives the first path. The second holds a scripted YoloPostProcess(2).
// docs/export.md has the commands to save that and to build this.
#include <dlfcn.h>
#include <torch/csrc/jit/serialization/import.h>

#include "sample.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: " << argv[0] << " <libdetops.so> <head.pt> [images]\n";
    return 2;
  }
  // Loading the library registers the ops, so it comes before loading the module.
  if (!dlopen(argv[1], RTLD_NOW)) {
    std::cerr << dlerror() << '\n';
    return 1;
  }
  try {
    torch::jit::Module head = torch::jit::load(argv[2]);
    const at::Tensor output = network_output(argc > 3 ? std::stoll(argv[3]) : 1);
    const c10::IValue detections = head.forward({output});
    std::vector<at::Tensor> fields;
    for (const c10::IValue& field : detections.toTupleRef().elements())
      fields.push_back(field.toTensor());
    print_detections(fields);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
