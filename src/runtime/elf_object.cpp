#include "runtime/elf_object.h"

#include "base/error.h"

namespace gx::runtime {
namespace {

/// A copy, since the bytes need not be aligned.
template <class Record>
std::vector<Record> read_records(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
  return records;
}

std::string_view string_at(std::string_view table, size_t offset) {
  ElfObject::check(offset < table.size(), "name");
  return table.substr(offset, table.find('\0', offset) - offset);
}

}  // namespace

ElfObject::ElfObject(std::string_view bytes) : bytes_(bytes) {
  const Elf64_Ehdr header = read_records<Elf64_Ehdr>(slice(0, sizeof(Elf64_Ehdr))).front();
  require(bytes.starts_with(ELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
              header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_type == ET_REL,
          "load", "expected a relocatable, 64-bit, little-endian ELF object");
  machine_ = header.e_machine;
  sections_ = read_records<Elf64_Shdr>(slice(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  section_names_ = string_table(header.e_shstrndx);
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_SYMTAB) continue;
    symbols_ = read_records<Elf64_Sym>(contents(section));
    symbol_names_ = string_table(section.sh_link);
  }
}

std::string_view ElfObject::name(const Elf64_Shdr& section) const {
  return string_at(section_names_, section.sh_name);
}

std::string_view ElfObject::name(const Elf64_Sym& symbol) const {
  return string_at(symbol_names_, symbol.st_name);
}

std::string_view ElfObject::contents(const Elf64_Shdr& section) const {
  return slice(section.sh_offset, section.sh_size);
}

std::vector<Elf64_Rela> ElfObject::relocations(const Elf64_Shdr& section) const {
  return read_records<Elf64_Rela>(contents(section));
}

void ElfObject::check(bool holds, std::string_view part) {
  require(holds, "load", "the object is damaged: bad {}", part);
}

std::string_view ElfObject::slice(Elf64_Off offset, Elf64_Xword size) const {
  check(offset <= bytes_.size() && size <= bytes_.size() - offset, "length");
  return bytes_.substr(offset, size);
}

std::string_view ElfObject::string_table(size_t section) const {
  check(section < sections_.size(), "string table");
  return contents(sections_[section]);
}

}  // namespace gx::runtime
