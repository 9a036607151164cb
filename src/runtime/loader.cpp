#include "runtime/loader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>

#include "base/error.h"
#include "base/support.h"
#include "runtime/elf_object.h"
#include "runtime/relocation.h"

namespace gx::runtime {
namespace {

void* host_function(std::string_view name) {
  if (name == "memcpy") return reinterpret_cast<void*>(&std::memcpy);
  if (name == "memmove") return reinterpret_cast<void*>(&std::memmove);
  if (name == "memset") return reinterpret_cast<void*>(&std::memset);
  fail("load", "the symbol '{}' is not defined", name);
}

}  // namespace

bool wants_perf_map() {
  const char* setting = std::getenv("GRADIX_PERF_MAP");
  return setting != nullptr && std::string_view(setting) == "1";
}

class LoadedCode::Linker {
 public:
  Linker(std::span<const std::string> objects, LoadedCode& code) : code_(code) {
    require(!objects.empty(), "load", "there is no object");
    for (const std::string& bytes : objects) lay_out(units_.emplace_back(Unit{ElfObject(bytes)}));
  }

  void link() {
    map();
    for (const Unit& unit : units_) copy_and_define(unit);
    for (const Unit& unit : units_) {
      for (const Elf64_Shdr& section : unit.object.sections()) {
        if (section.sh_type == SHT_RELA) apply_relocations(unit, section);
      }
    }
    seal();
    if (wants_perf_map()) write_perf_map();
  }

 private:
  struct Unit {
    ElfObject object;
    /// Where each section lies in the mapping, if it is loaded.
    std::vector<std::optional<int64_t>> offsets;
  };

  int machine() const { return units_.front().object.machine(); }

  void lay_out(Unit& unit) {
    require(unit.object.machine() == machine(), "load", "the objects are for different machines");
    for (const Elf64_Shdr& section : unit.object.sections()) {
      std::optional<int64_t>& offset = unit.offsets.emplace_back();
      if ((section.sh_flags & SHF_ALLOC) == 0) continue;
      const std::string_view name = unit.object.name(section);
      require((section.sh_flags & SHF_WRITE) == 0 || section.sh_size == 0 ||
                  name.starts_with(".data.rel.ro"),
              "load", "the section {} is writable, but programs have no state", name);
      const uint64_t alignment = std::max<uint64_t>(section.sh_addralign, 1);
      ElfObject::check(std::has_single_bit(alignment) && alignment <= 4096, "alignment");
      offset = round_up(section_bytes_, static_cast<int64_t>(alignment));
      section_bytes_ = *offset + std::ssize(unit.object.contents(section));
    }
    symbol_count_ += unit.object.symbols().size();
  }

  void map() {
    const int64_t first_slot = round_up(section_bytes_, sizeof(Slot));
    // A host function needs two slots if its address is also loaded from a table.
    const size_t bytes = first_slot + 2 * symbol_count_ * sizeof(Slot);
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED, "load", "out of memory for {} bytes of code", bytes);
    code_.mapping_ = {static_cast<std::byte*>(start), Unmap{bytes}};
    next_slot_ = reinterpret_cast<Slot*>(code_.mapping_.get() + first_slot);
  }

  /// Empty if the section is not loaded.
  std::span<std::byte> loaded(const Unit& unit, size_t section) const {
    if (section >= unit.offsets.size()) return {};
    const std::optional<int64_t> offset = unit.offsets[section];
    if (!offset) return {};
    return {code_.mapping_.get() + *offset, unit.object.sections()[section].sh_size};
  }

  std::byte* definition(const Unit& unit, const Elf64_Sym& symbol) const {
    const std::span<std::byte> section = loaded(unit, symbol.st_shndx);
    ElfObject::check(section.data() != nullptr && symbol.st_value <= section.size(), "symbol");
    return section.data() + symbol.st_value;
  }

  void copy_and_define(const Unit& unit) {
    for (size_t i = 0; i < unit.offsets.size(); ++i) {
      if (const std::span<std::byte> to = loaded(unit, i); !to.empty()) {
        std::memcpy(to.data(), unit.object.contents(unit.object.sections()[i]).data(), to.size());
      }
    }
    for (const Elf64_Sym& symbol : unit.object.symbols()) {
      if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || symbol.st_shndx == SHN_UNDEF) continue;
      const std::string_view name = unit.object.name(symbol);
      const bool is_new = code_.globals_.emplace(name, definition(unit, symbol)).second;
      require(is_new, "load", "the symbol '{}' is defined twice", name);
    }
  }

  Slot& slot_for(void* address) {
    Slot*& slot = slots_[address];
    if (slot == nullptr) {
      slot = std::construct_at(next_slot_++, machine(), reinterpret_cast<uintptr_t>(address));
    }
    return *slot;
  }

  void* resolve(const Unit& unit, size_t number) {
    ElfObject::check(number < unit.object.symbols().size(), "symbol number");
    const Elf64_Sym& symbol = unit.object.symbols()[number];
    if (symbol.st_shndx != SHN_UNDEF) return definition(unit, symbol);
    const std::string name(unit.object.name(symbol));
    const auto global = code_.globals_.find(name);
    if (global != code_.globals_.end()) return global->second;
    // The host's code may be too far away for a direct call.
    return slot_for(host_function(name)).jump.data();
  }

  void apply_relocations(const Unit& unit, const Elf64_Shdr& table) {
    const std::span<std::byte> section = loaded(unit, table.sh_info);
    if (section.empty()) return;
    for (const Elf64_Rela& relocation : unit.object.relocations(table)) {
      ElfObject::check(relocation.r_offset < section.size(), "relocation");
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      void* target = resolve(unit, ELF64_R_SYM(relocation.r_info));
      if (refers_to_slot(machine(), type)) target = &slot_for(target).address;
      relocate(machine(), type, section.subspan(relocation.r_offset),
               reinterpret_cast<uintptr_t>(target) + relocation.r_addend);
    }
  }

  void seal() const {
    auto* start = reinterpret_cast<char*>(code_.mapping_.get());
    const size_t bytes = code_.mapping_.get_deleter().bytes;
    if (mprotect(start, bytes, PROT_READ | PROT_EXEC) != 0) {
      fail("load", "cannot make the code executable: {}", std::strerror(errno));
    }
    __builtin___clear_cache(start, start + bytes);
  }

  void write_perf_map() const {
    std::string lines;
    for (const Unit& unit : units_) {
      for (const Elf64_Sym& symbol : unit.object.symbols()) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
        const auto address = reinterpret_cast<uintptr_t>(definition(unit, symbol));
        lines += fmt::format("{:x} {:x} {}\n", address, symbol.st_size, unit.object.name(symbol));
      }
    }
    std::ofstream(fmt::format("/tmp/perf-{}.map", getpid()), std::ios::app) << lines;
  }

  LoadedCode& code_;
  std::vector<Unit> units_;
  int64_t section_bytes_ = 0;
  size_t symbol_count_ = 0;
  Slot* next_slot_ = nullptr;
  std::unordered_map<void*, Slot*> slots_;
};

LoadedCode::LoadedCode(std::span<const std::string> objects) { Linker(objects, *this).link(); }

void* LoadedCode::find(const std::string& symbol) const {
  const auto global = globals_.find(symbol);
  require(global != globals_.end(), "load", "the symbol '{}' is not defined", symbol);
  return global->second;
}

void LoadedCode::Unmap::operator()(std::byte* mapping) const { munmap(mapping, bytes); }

}  // namespace gx::runtime
