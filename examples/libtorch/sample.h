// The input and the output of both examples.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <iostream>
#include <vector>

// Stands in for a network: [images, 4 + 2 classes, 3 boxes]. Each image is fainter than the last.
inline at::Tensor network_output(int64_t images) {
  const at::Tensor boxes = at::stack({
      // Centre, size and class probabilities. The second box is nearly the first.
      at::tensor({50.f, 50.f, 20.f, 20.f, 0.9f, 0.1f}),
      at::tensor({51.f, 50.f, 20.f, 20.f, 0.8f, 0.1f}),
      at::tensor({120.f, 80.f, 40.f, 10.f, 0.2f, 0.4f}),
  });
  at::Tensor output = boxes.t().repeat({images, 1, 1});
  for (int64_t image = 1; image < images; ++image) output.slice(0, image).slice(1, 4).mul_(0.5);
  return output;
}

// The fields of torchops.Detections: boxes, scores, labels, indices and counts.
inline void print_detections(const std::vector<at::Tensor>& fields) {
  const at::Tensor &boxes = fields[0], &scores = fields[1], &labels = fields[2];
  const at::Tensor& counts = fields[4];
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
