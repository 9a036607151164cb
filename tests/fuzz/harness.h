#pragma once

#include <string_view>

#include "stablehlo/module.h"

namespace gx::test {

/// The reader under test, which each fuzzer defines.
stablehlo::Module read_input(std::string_view input);

}  // namespace gx::test
