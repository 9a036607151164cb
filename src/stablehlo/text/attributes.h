#pragma once

#include <unordered_map>

#include "stablehlo/limits.h"
#include "stablehlo/module.h"
#include "stablehlo/text/scanner.h"

namespace gx::stablehlo::text {

/// Reads the types and attributes that stand at a scanner's position.
class AttributeReader {
 public:
  AttributeReader(Scanner& in, Budget& budget) : in_(in), budget_(budget) {}

  ValueType type();
  /// One type, or any number in parentheses.
  std::vector<ValueType> types();

  Attribute attribute();
  /// An attribute in an op's own syntax, where a colon after a number starts the op's type.
  Attribute untyped_attribute();
  /// `{name = value, flag}`.
  Attributes dictionary();
  /// `<name = value>`.
  Attributes fields();
  /// `[b, 0, f]x[0, i, o]->[b, 0, f]`, as the specification's nine attributes.
  Attributes convolution_dimensions();

  /// `#name = attribute` or `!name = type`.
  void define_alias();
  /// Passes over `loc(...)`, if it is next.
  void skip_location();

 private:
  template <class Read>
  auto read_alias(std::string_view name, const Read& read);

  DType element_type();
  ValueType tensor_type();
  Attribute number();
  Attribute dense();
  void find_resources();
  Attribute resource();
  Attribute array();
  Attribute dialect_attribute();
  Attributes named_values();

  Scanner& in_;
  Budget& budget_;
  std::unordered_map<std::string_view, size_t> aliases_;  // The positions of their definitions.
  std::unordered_map<std::string, std::string> resources_;
  int depth_ = 0;
};

}  // namespace gx::stablehlo::text
