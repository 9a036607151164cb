#pragma once

#include <string_view>

#include "stablehlo/module.h"

namespace gx::stablehlo {

/// Reads portable bytecode or text, whichever `source` holds. The module keeps no pointer into it.
/// Input that is malformed, truncated or beyond the limits throws an Error that names the cause.
Module read(std::string_view source, std::string_view file_name = "<program>");

}  // namespace gx::stablehlo
