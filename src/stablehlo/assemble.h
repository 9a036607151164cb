#pragma once

#include "stablehlo/module.h"

namespace gx::stablehlo {

/// A program as MLIR sees it: modules and functions are ops too, and values are numbered
/// throughout.
struct Source {
  Region top;
  std::vector<ValueType> value_types;

  ValueId define(ValueType type) {
    value_types.push_back(std::move(type));
    return static_cast<ValueId>(value_types.size() - 1);
  }
};

/// Finds the functions, checks their structure and drops the casts between dialects' types.
Module assemble(Source source);

/// A tensor from its elements' bytes, or from one element's for all. Booleans may be packed in
/// bits.
Elements elements_from_bytes(const ValueType& type, std::string_view bytes);

}  // namespace gx::stablehlo
