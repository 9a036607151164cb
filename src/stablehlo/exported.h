#pragma once

#include <string_view>
#include <vector>

#include "stablehlo/module.h"

namespace gx::stablehlo {

/// A function that `jax.export` serialized.
struct Exported {
  /// If it was exported for several platforms, it is fixed to Gradix's, or else to the CPU.
  Module module;
  /// The arrays that the function takes, and which of them `main` does: it drops the unused ones.
  size_t argument_count = 0;
  std::vector<int> kept_arguments;
};

/// Whether these bytes are such an artifact, as opposed to bytecode or text.
bool is_exported(std::string_view bytes);
Exported read_exported(std::string_view bytes);

}  // namespace gx::stablehlo
