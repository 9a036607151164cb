#pragma once

#include <unordered_map>

#include "stablehlo/assemble.h"
#include "stablehlo/text/attributes.h"
#include "stablehlo/text/origins.h"

namespace gx::stablehlo::text {

/// Reads ops and regions. reader.cpp has the generic form, which every op can take, and pretty.cpp
/// the syntax of particular ops.
class Reader {
 public:
  Reader(Scanner& in, Budget& budget, std::string_view file_name);
  Source read() &&;

 private:
  using ValueTypes = std::vector<ValueType>;
  /// A region's argument that is declared ahead of the region.
  struct Argument {
    std::string_view name;
    ValueType type;
  };
  using Arguments = std::vector<Argument>;
  /// The consecutive values that a name such as `%0:2` stands for.
  struct Group {
    ValueId first;
    int64_t count;
  };

  Region region(Arguments declared = {});
  void regions(Operation& op);
  Argument argument();
  Arguments arguments();
  Operation operation();
  void name_values(std::string_view name, Group group);
  ValueId operand();
  void operands(Operation& op);
  /// Adds an attribute; a struct's fields become attributes of their own.
  static void add_attribute(Operation& op, std::string_view name, const Attribute& value);
  static void add_attributes(Operation& op, const Attributes& attributes);
  void optional_attributes(Operation& op);
  /// `(operands) -> results`. Gives the latter, as do the functions below.
  ValueTypes signature(const Operation& op);
  ValueTypes generic(Operation& op);

  ValueTypes pretty(Operation& op);
  void module(Operation& op);
  void function(Operation& op);
  ValueTypes reduce(Operation& op);
  ValueTypes while_loop(Operation& op);
  ValueTypes scan(Operation& op);
  void sharding_arguments(Operation& op);
  void item(Operation& op);
  void keyword_item(Operation& op, std::string_view keyword);
  void slice_ranges(Operation& op);
  ValueTypes short_signature(const Operation& op);

  Scanner& in_;
  AttributeReader attributes_;
  Origins origins_;
  std::shared_ptr<const std::string> file_name_;
  Source source_;
  std::unordered_map<std::string_view, Group> visible_;
  std::vector<std::string_view> names_;  // Those in `visible_`, oldest first.
  int depth_ = 0;
};

}  // namespace gx::stablehlo::text
