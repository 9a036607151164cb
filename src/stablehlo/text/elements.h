#pragma once

#include "stablehlo/module.h"
#include "stablehlo/text/scanner.h"

namespace gx::stablehlo::text {

/// Reads one element into its place: a number, its bits in hexadecimal, a boolean or a pair.
void read_element(Scanner& in, const ir::Literal& into, int64_t at);

/// Reads what stands between the brackets of `dense<>`, which is at most `length` characters.
Elements read_elements(Scanner& in, const ValueType& type, int64_t length);

/// The bytes that a string such as "0x01FF" spells.
std::string bytes_from(std::string_view hexadecimal);

}  // namespace gx::stablehlo::text
