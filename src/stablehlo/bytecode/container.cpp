#include "stablehlo/bytecode/container.h"

#include <array>
#include <optional>

#include "stablehlo/read.h"

namespace gx::stablehlo::bytecode {
namespace {

enum SectionId : std::uint8_t {
  string_section = 0,
  dialect_section = 1,
  entry_section = 2,
  entry_size_section = 3,
  operation_section = 4,
  property_section = 8,
};

}  // namespace

Container::Container(std::string_view file) {
  Cursor in(file, "the file");
  require(in.bytes(bytecode_magic.size()) == bytecode_magic, subject, "the magic number is wrong");
  version = in.varint();
  producer = in.terminated_string();
  require(version <= newest_version, subject, "format version {}, from {}, is newer than {}",
          version, producer, +newest_version);

  std::array<std::optional<std::string_view>, property_section + 1> sections;
  while (!in.at_end()) {
    const auto [id, bytes] = in.section();
    look_up(sections, id, "section") = bytes;
  }
  const auto open = [&](SectionId id, std::string_view part) {
    require(sections[id].has_value(), subject, "the file is truncated: {} is missing", part);
    return Cursor(*sections[id], part);
  };
  read_strings(open(string_section, "the string table"));
  read_dialects(open(dialect_section, "the dialect table"));
  read_entries(open(entry_size_section, "the attribute index"),
               open(entry_section, "the attribute table"));
  operations = open(operation_section, "the list of ops").rest();
  if (version >= properties) {
    Cursor table = open(property_section, "the property table");
    if (!table.at_end()) op_properties = table.list([&] { return table.blob(); });
  }
}

void Container::read_strings(Cursor in) {
  std::vector<std::uint64_t> sizes = in.list([&] { return in.varint(); });
  std::ranges::reverse(sizes);
  for (const std::uint64_t size : sizes) {
    strings.push_back(in.bytes(size).substr(0, size - 1));  // Each ends with a NUL.
  }
}

void Container::read_dialects(Cursor in) {
  const auto name = [&](bool has_flag) {
    return has_flag ? in.flagged_varint() : Cursor::Flagged{in.varint(), false};
  };
  dialects = in.list([&] {
    const auto [string, has_version] = name(version >= dialect_versions);
    if (has_version) in.section();
    return look_up(strings, string, "string");
  });
  if (version >= optional_argument_locations) in.varint();  // The number of op names.
  while (!in.at_end()) {
    const std::string_view dialect = look_up(dialects, in.varint(), "dialect");
    for (size_t left = in.count(); left > 0; --left) {
      op_names.push_back({dialect, look_up(strings, name(version >= properties).value, "string")});
    }
  }
}

void Container::read_entries(Cursor sizes, Cursor data) {
  const size_t attribute_count = sizes.count();
  sizes.count();  // The types, which follow the attributes.
  while (!sizes.at_end()) {
    const std::string_view dialect = look_up(dialects, sizes.varint(), "dialect");
    for (size_t left = sizes.count(); left > 0; --left) {
      const auto [size, is_binary] = sizes.flagged_varint();
      (attributes.size() < attribute_count ? attributes : types)
          .push_back({dialect, data.bytes(size), is_binary});
    }
  }
}

}  // namespace gx::stablehlo::bytecode
