#pragma once

#include <string_view>

#include "stablehlo/import.h"

namespace gx::cli {

/// The translation of a `check.*` op or custom call of StableHLO's tests; empty for any other name.
/// An assertion that fails stops the program with an Error that names the first wrong element.
stablehlo::Translate find_assertion(std::string_view name);

/// How many assertions have held in this process.
int64_t assertions_held();

}  // namespace gx::cli
