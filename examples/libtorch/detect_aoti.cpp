// Runs a head that AOTInductor compiled, with no Python:
//
//   detect_aoti <libdetops.so> <head_aoti.pt2> [images]
//
// torchops.library_path() gives the first path. The second holds a compiled YoloPostProcess(2).
// docs/export.md has the commands to make that and to build this.
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include "sample.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: " << argv[0] << " <libdetops.so> <head_aoti.pt2> [images]\n";
    return 2;
  }
  // Loading the library registers the ops, so it comes before loading the package.
  if (!dlopen(argv[1], RTLD_NOW)) {
    std::cerr << dlerror() << '\n';
    return 1;
  }
  try {
    torch::inductor::AOTIModelPackageLoader head(argv[2]);
    const at::Tensor output = network_output(argc > 3 ? std::stoll(argv[3]) : 1);
    print_detections(head.run({output}));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
