#pragma once

#include <string>
#include <string_view>

namespace gx::stablehlo::bytecode {

/// The unversioned name of a VHLO op: "stablehlo.add" for "add_v1".
std::string stablehlo_op_name(std::string_view vhlo_name);

/// The names of a VHLO op's own attributes, with spaces between, in the order in which bytecode
/// stores their values. An older version lacks those that were added since.
std::string_view property_names(std::string_view vhlo_name);

}  // namespace gx::stablehlo::bytecode
