#pragma once

#include <optional>

#include "kernel/staging.h"

namespace gx::kernel {

/// The forms that an operand takes as a product is repeated, such as one for each head of
/// attention.
struct Versions {
  /// The operand in terms of `axes`, which count through the versions.
  Operand operand;
  std::vector<Axis> axes;
  /// Which version is meant at each repetition.
  Index number;
};

/// The versions over the repetitions, if nothing else changes the operand, and each version is used
/// several times. One that nothing changes has a single version.
std::optional<Versions> versions_of(const Operand& operand, const std::vector<Axis>& repetitions);

}  // namespace gx::kernel
