// Runs a saved TorchScript head with no Python:
//
//   detect <libdetops.so> <head.pt> [images]
//
// torchops.library_path() gives the first path. The second holds a scripted YoloPostProcess(2).
// docs/export.md has the commands to save that and to build this.
#include <ATen/ops/tensor.h>
#include <dlfcn.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

namespace {

// Stands in for a network: [images, 4 + 2 classes, 3 boxes]. Each image is fainter than the last.
at::Tensor network_output(int64_t images) {
  const at::Tensor boxes = at::tensor({
      50.f,
      50.f,
      20.f,
      20.f,
      0.9f,
      0.1f,  // centre, size, class probabilities
      51.f,
      50.f,
      20.f,
      20.f,
      0.8f,
      0.1f,  // nearly the same box
      120.f,
      80.f,
      40.f,
      10.f,
      0.2f,
      0.4f,
  });
  at::Tensor output = boxes.view({3, 6}).t().repeat({images, 1, 1});
  for (int64_t image = 1; image < images; ++image) output.slice(0, image).slice(1, 4).mul_(0.5);
  return output;
}

void print(const c10::ivalue::Tuple& detections) {
  const auto& fields = detections.elements();  // boxes, scores, labels, indices, counts
  const at::Tensor boxes = fields[0].toTensor(), scores = fields[1].toTensor();
  const at::Tensor labels = fields[2].toTensor(), counts = fields[4].toTensor();
  for (int64_t image = 0; image < counts.size(0); ++image) {
    const int64_t count = counts[image].item<int64_t>();
    std::cout << "image " << image << ": " << count << " found\n";
    for (int64_t i = 0; i < count; ++i) {
      std::cout << "  class " << labels[image][i].item<int64_t>() << ", score "
                << scores[image][i].item<float>() << ", box";
      for (int edge = 0; edge < 4; ++edge) std::cout << ' ' << boxes[image][i][edge].item<float>();
      std::cout << '\n';
    }
  }
}

}  // namespace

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
    print(head.forward({network_output(argc > 3 ? std::stoll(argv[3]) : 1)}).toTupleRef());
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
