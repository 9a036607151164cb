#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

namespace gx::runtime {

/// A view of a relocatable 64-bit ELF object. Whatever points outside the bytes is an Error.
class ElfObject {
 public:
  explicit ElfObject(std::string_view bytes);

  int machine() const { return machine_; }
  const std::vector<Elf64_Shdr>& sections() const { return sections_; }
  const std::vector<Elf64_Sym>& symbols() const { return symbols_; }

  std::string_view name(const Elf64_Shdr& section) const;
  std::string_view name(const Elf64_Sym& symbol) const;
  std::string_view contents(const Elf64_Shdr& section) const;
  std::vector<Elf64_Rela> relocations(const Elf64_Shdr& section) const;

  /// Throws unless `holds`, which a well-formed object guarantees.
  static void check(bool holds, std::string_view part);

 private:
  std::string_view slice(Elf64_Off offset, Elf64_Xword size) const;
  std::string_view string_table(size_t section) const;

  std::string_view bytes_;
  int machine_ = EM_NONE;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
  std::string_view section_names_;
  std::string_view symbol_names_;
};

}  // namespace gx::runtime
