#include "runtime/relocation.h"

#include <elf.h>

#include <cstring>

#include "base/error.h"
#include "runtime/elf_object.h"

namespace gx::runtime {
namespace {

/// The word that a relocation fills in.
class Place {
 public:
  explicit Place(std::span<std::byte> bytes) : bytes_(bytes) {}

  uint64_t address() const { return reinterpret_cast<uintptr_t>(bytes_.data()); }

  /// Sets `width` bits from bit `first` on, and keeps the rest of the instruction.
  void set(uint64_t value, int first, int width) const {
    const size_t size = width > 32 ? 8 : 4;
    ElfObject::check(size <= bytes_.size(), "relocation");
    const uint64_t mask = ~uint64_t{0} >> (64 - width) << first;
    uint64_t word = 0;
    std::memcpy(&word, bytes_.data(), size);
    word = (word & ~mask) | (value << first & mask);
    std::memcpy(bytes_.data(), &word, size);
  }

  void set_signed(int64_t value, int first, int width) const {
    const int64_t overflow = value >> (width - 1);
    require(overflow == 0 || overflow == -1, "load", "the distance {} does not fit {} bits", value,
            width);
    set(value, first, width);
  }

 private:
  std::span<std::byte> bytes_;
};

void relocate_x86(uint32_t type, Place place, uint64_t target) {
  const auto distance = static_cast<int64_t>(target - place.address());
  switch (type) {
    case R_X86_64_64:
      return place.set(target, 0, 64);
    case R_X86_64_PC64:
      return place.set(distance, 0, 64);
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
      return place.set_signed(distance, 0, 32);
    default:
      fail("load", "the x86-64 relocation of type {} is not supported", type);
  }
}

void relocate_aarch64(uint32_t type, Place place, uint64_t target) {
  const auto distance = static_cast<int64_t>(target - place.address());
  const auto pages = static_cast<int64_t>((target >> 12) - (place.address() >> 12));
  const auto set_offset_in_page = [&](int scale) { place.set((target & 0xFFF) >> scale, 10, 12); };
  switch (type) {
    case R_AARCH64_ABS64:
      return place.set(target, 0, 64);
    case R_AARCH64_PREL64:
      return place.set(distance, 0, 64);
    case R_AARCH64_PREL32:
      return place.set_signed(distance, 0, 32);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      return place.set_signed(distance >> 2, 0, 26);
    case R_AARCH64_ADR_PREL_PG_HI21:
    case R_AARCH64_ADR_GOT_PAGE:
      place.set(pages, 29, 2);
      return place.set_signed(pages >> 2, 5, 19);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
      return set_offset_in_page(0);
    case R_AARCH64_LDST16_ABS_LO12_NC:
      return set_offset_in_page(1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
      return set_offset_in_page(2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
    case R_AARCH64_LD64_GOT_LO12_NC:
      return set_offset_in_page(3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
      return set_offset_in_page(4);
    default:
      fail("load", "the AArch64 relocation of type {} is not supported", type);
  }
}

}  // namespace

Slot::Slot(int machine, uint64_t target) : address(target) {
  constexpr std::array<uint32_t, 2> x86 = {0xFFF225FF, 0xCCCCFFFF};      // jmp *-14(%rip)
  constexpr std::array<uint32_t, 2> aarch64 = {0x58FFFFD0, 0xD61F0200};  // ldr x16, .-8; br x16
  jump = machine == EM_X86_64 ? x86 : aarch64;
}

bool refers_to_slot(int machine, uint32_t type) {
  if (machine == EM_X86_64) {
    return type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX ||
           type == R_X86_64_REX_GOTPCRELX;
  }
  return type == R_AARCH64_ADR_GOT_PAGE || type == R_AARCH64_LD64_GOT_LO12_NC;
}

void relocate(int machine, uint32_t type, std::span<std::byte> place, uint64_t target) {
  if (machine == EM_X86_64) return relocate_x86(type, Place(place), target);
  require(machine == EM_AARCH64, "load", "the ELF machine {} is not supported", machine);
  relocate_aarch64(type, Place(place), target);
}

}  // namespace gx::runtime
