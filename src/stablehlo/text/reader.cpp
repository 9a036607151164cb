#include "stablehlo/text/reader.h"

#include <limits>

#include "stablehlo/read.h"

namespace gx::stablehlo {
namespace text {

Reader::Reader(Scanner& in, Budget& budget, std::string_view file_name)
    : in_(in),
      attributes_(in, budget),
      origins_(in.source()),
      file_name_(std::make_shared<std::string>(file_name)) {}

Source Reader::read() && {
  while (!in_.at_end()) {
    if (in_.sees("#") || in_.sees("!")) {
      attributes_.define_alias();
    } else if (in_.sees("{-#")) {
      in_.skip_brackets();  // Resources, which are read where they are used.
    } else {
      source_.top.operations.push_back(operation());
    }
  }
  if (source_.top.operations.empty()) in_.expected("a module or a function");
  return std::move(source_);
}

Region Reader::region(Arguments declared) {
  const Nested nested(depth_);
  const size_t outer_names = names_.size();
  in_.expect("{");
  if (declared.empty() && in_.sees("^")) {
    in_.name('^');
    if (in_.sees("(")) declared = arguments();
    in_.expect(":");
  }
  Region region;
  for (Argument& argument : declared) {
    region.arguments.push_back(source_.define(std::move(argument.type)));
    name_values(argument.name, {region.arguments.back(), 1});
  }
  while (!in_.accept("}")) {
    require(!in_.sees("^"), subject, "a region has several blocks, and StableHLO allows one");
    region.operations.push_back(operation());
  }
  for (; names_.size() > outer_names; names_.pop_back()) visible_.erase(names_.back());
  return region;
}

void Reader::regions(Operation& op) {
  in_.bracketed("(", ")", [&] { op.regions.push_back(region()); });
}

Reader::Argument Reader::argument() {
  const std::string_view name = in_.name('%');
  in_.expect(":");
  return {name, attributes_.type()};
}

Reader::Arguments Reader::arguments() {
  Arguments all;
  in_.bracketed("(", ")", [&] {
    all.push_back(argument());
    attributes_.skip_location();
  });
  return all;
}

Operation Reader::operation() {
  std::vector<std::pair<std::string_view, int64_t>> result_names;
  int64_t result_count = 0;
  const bool has_results = in_.sees("%");
  Operation op{.origin = {file_name_, in_.line()}};
  if (has_results) {
    in_.separated([&] {
      const std::string_view name = in_.name('%');
      const int64_t count = in_.accept(":") ? in_.integer() : 1;
      require(count > 0 && count <= std::numeric_limits<ValueId>::max(), subject,
              "{} cannot stand for {} results", name, count);
      result_names.emplace_back(name, count);
      result_count += count;
    });
    in_.expect("=");
  }
  if (!in_.sees_word() && !in_.sees("\"")) in_.expected("an op");
  ValueTypes types = in_.sees("\"") ? generic(op) : pretty(op);
  if (in_.sees("loc")) op.origin = origins_.at(in_);
  attributes_.skip_location();

  require(!has_results || result_count == std::ssize(types), op.name,
          "{} results are named, but there are {}", result_count, types.size());
  for (ValueType& type : types) op.results.push_back(source_.define(std::move(type)));
  int64_t next = 0;
  for (const auto& [name, count] : result_names) {
    name_values(name, {op.results[next], count});
    next += count;
  }
  return op;
}

void Reader::name_values(std::string_view name, Group group) {
  require(visible_.emplace(name, group).second, subject, "{} is defined twice", name);
  names_.push_back(name);
}

ValueId Reader::operand() {
  const std::string_view name = in_.name('%');
  const auto found = visible_.find(name);
  require(found != visible_.end(), subject, "{} is not defined", name);
  const auto [first, count] = found->second;
  const int64_t index = in_.accept("#") ? in_.integer() : 0;
  require(index >= 0 && index < count, subject, "{} has no result number {}", name, index);
  return first + static_cast<ValueId>(index);
}

void Reader::operands(Operation& op) {
  in_.bracketed("(", ")", [&] { op.operands.push_back(operand()); });
}

void Reader::add_attribute(Operation& op, std::string_view name, const Attribute& value) {
  if (name == "channel_handle") {
    op.attributes.add("channel_id", value.dictionary().at("handle"));
    op.attributes.add("channel_type", value.dictionary().at("type"));
  } else if (value.is_dictionary() &&
             (name.ends_with("dimension_numbers") || name == "algorithm")) {
    add_attributes(op, value.dictionary());
  } else if (!value.is_empty()) {
    op.attributes.add(std::string(name), value);
  }
}

void Reader::add_attributes(Operation& op, const Attributes& attributes) {
  for (const auto& [name, value] : attributes) add_attribute(op, name, value);
}

void Reader::optional_attributes(Operation& op) {
  if (in_.sees("{")) add_attributes(op, attributes_.dictionary());
}

Reader::ValueTypes Reader::signature(const Operation& op) {
  const ValueTypes declared = attributes_.types();
  require(declared.size() == op.operands.size(), op.name, "{} operands are given {} types",
          op.operands.size(), declared.size());
  for (size_t i = 0; i < declared.size(); ++i) {
    const ValueType& actual = source_.value_types[op.operands[i]];
    if (declared[i] == actual) continue;
    fail(op.name, "operand {} is a {}, not a {}", i, actual.text(), declared[i].text());
  }
  in_.expect("->");
  return attributes_.types();
}

Reader::ValueTypes Reader::generic(Operation& op) {
  op.name = in_.string();
  operands(op);
  if (in_.accept("<")) {
    add_attributes(op, attributes_.dictionary());
    in_.expect(">");
  }
  if (in_.sees("(")) regions(op);
  optional_attributes(op);
  in_.expect(":");
  return signature(op);
}

}  // namespace text

Module read_text(std::string_view source, std::string_view file_name) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
  text::Scanner in(source);
  Budget budget(source.size());
  Source ops;
  try {
    ops = text::Reader(in, budget, file_name).read();
  } catch (const Error& error) {
    throw Error(fmt::format("{} (at {}:{}:{})", error.what(), file_name, in.line(), in.column()));
  }
  return assemble(std::move(ops));
}

}  // namespace gx::stablehlo
