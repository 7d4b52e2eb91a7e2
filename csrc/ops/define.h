// What every op gets along with its schema.
//
// Saved TorchScript and exported programs name these schemas: add arguments only at the end, with
// defaults. No op needs an autocast rule, since each picks its own precision from its inputs.
#pragma once

#include <torch/library.h>

namespace detops {

// Defines an op that reaches devices without a kernel by way of the host. Returns its name.
std::string define(torch::Library& library, const char* schema);

// The same, for an op whose outputs carry no gradient.
void define_detached(torch::Library& library, const char* schema);

}  // namespace detops
