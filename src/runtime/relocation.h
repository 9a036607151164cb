#pragma once

#include <array>
#include <cstdint>
#include <span>

// What the loader must know of each processor: x86-64 and AArch64, position-independent code, small
// code model.
namespace gx::runtime {

/// Holds an address, both as an entry of the global offset table and for a jump of any distance.
struct Slot {
  Slot(int machine, std::uint64_t target);

  std::uint64_t address;
  std::array<std::uint32_t, 2> jump;
};

/// Whether a relocation refers to the slot that holds its symbol's address.
bool refers_to_slot(int machine, std::uint32_t type);

/// Makes the start of `place` refer to `target`.
void relocate(int machine, std::uint32_t type, std::span<std::byte> place, std::uint64_t target);

}  // namespace gx::runtime
