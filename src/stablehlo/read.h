#pragma once

#include <string_view>

#include "stablehlo/module.h"

// The module that a reader gives keeps no pointer into its source. Input that is malformed,
// truncated or beyond the limits of limits.h throws an Error that names the cause.
namespace gx::stablehlo {

inline constexpr std::string_view bytecode_magic = "ML\xEFR";

/// Reads a portable artifact: MLIR bytecode of the VHLO dialect, at any version up to 1.20.
Module read_bytecode(std::string_view bytes);

/// Reads MLIR text, in the pretty or the generic form. `file_name` is for errors and origins.
Module read_text(std::string_view source, std::string_view file_name = "<program>");

/// Reads portable bytecode or text, whichever `source` holds.
Module read(std::string_view source, std::string_view file_name = "<program>");

}  // namespace gx::stablehlo
