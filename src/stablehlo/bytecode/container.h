#pragma once

#include "stablehlo/bytecode/cursor.h"

namespace gx::stablehlo::bytecode {

/// The versions of MLIR's format, by what each introduced.
enum Version : std::uint8_t {
  dialect_versions = 1,
  region_sections = 2,
  use_list_orders = 3,
  optional_argument_locations = 4,
  properties = 5,
  newest_version = 6,
};

/// The tables of a bytecode file, as views of its bytes.
struct Container {
  struct OpName {
    std::string_view dialect;
    std::string_view name;
  };
  /// An attribute or a type, not yet decoded.
  struct Entry {
    std::string_view dialect;
    std::string_view bytes;
    bool is_binary;  // Otherwise the bytes are its text.
  };

  explicit Container(std::string_view file);

  std::uint64_t version = 0;
  std::string_view producer;
  std::vector<std::string_view> strings;
  std::vector<std::string_view> dialects;
  std::vector<OpName> op_names;
  std::vector<Entry> attributes;
  std::vector<Entry> types;
  std::vector<std::string_view> op_properties;
  std::string_view operations;

 private:
  void read_strings(Cursor in);
  void read_dialects(Cursor in);
  void read_entries(Cursor sizes, Cursor data);
};

}  // namespace gx::stablehlo::bytecode
