#pragma once

#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/support.h"

namespace gx::stablehlo::bytecode {

inline constexpr std::string_view subject = "StableHLO bytecode";

/// Reads the primitives of MLIR's bytecode from a range of bytes, and throws at its end.
class Cursor {
 public:
  /// `part` names the range in errors.
  Cursor(std::string_view bytes, std::string_view part) : rest_(bytes), part_(part) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view bytes(std::uint64_t count) {
    require(count <= rest_.size(), subject, "{} is truncated: {} bytes are needed and {} are left",
            part_, count, rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  std::uint8_t byte() { return bytes(1)[0]; }
  std::string_view blob() { return bytes(varint()); }
  std::string_view terminated_string() {
    const std::string_view text = bytes(std::min(rest_.find('\0'), rest_.size()));
    byte();
    return text;
  }

  /// The first byte's trailing zeros count the bytes that follow it.
  std::uint64_t varint() {
    const std::uint8_t first = byte();
    const int more = std::countr_zero(first);
    std::uint64_t high = 0;
    std::memcpy(&high, bytes(more).data(), more);
    return more == 8 ? high : ((high << 8) | first) >> (more + 1);
  }
  int64_t signed_varint() {
    const std::uint64_t zigzag = varint();
    return static_cast<int64_t>((zigzag >> 1) ^ -(zigzag & 1));
  }
  struct Flagged {
    std::uint64_t value;
    bool flag;
  };
  Flagged flagged_varint() {
    const std::uint64_t both = varint();
    return {both >> 1, (both & 1) != 0};
  }

  /// The length of a list whose items each take at least a byte of what is left.
  size_t count() {
    const std::uint64_t items = varint();
    require(items <= rest_.size(), subject, "{} is truncated: {} bytes cannot hold {} items", part_,
            rest_.size(), items);
    return items;
  }
  template <class Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> items;
    for (size_t left = count(); left > 0; --left) items.push_back(read());
    return items;
  }
  std::vector<int64_t> signed_varints() {
    return list([&] { return signed_varint(); });
  }

  struct Section {
    int id;
    std::string_view bytes;
  };
  Section section() {
    constexpr int aligned = 0x80;
    const int id = byte();
    const std::uint64_t size = varint();
    if ((id & aligned) != 0) {
      const std::uint64_t alignment = varint();
      for (std::uint64_t i = 1; i < alignment && rest_.starts_with('\xCB'); ++i) byte();
    }
    return {id & ~aligned, bytes(size)};
  }

 private:
  std::string_view rest_;
  std::string_view part_;
};

/// The item that an index from the input refers to.
template <class Table>
auto& look_up(Table& table, std::uint64_t index, std::string_view what) {
  require(index < std::size(table), subject, "there is no {} number {}", what, index);
  return table[index];
}

}  // namespace gx::stablehlo::bytecode
