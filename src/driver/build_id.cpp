#include "driver/build_id.h"

#include <link.h>

#include <algorithm>
#include <bit>
#include <span>
#include <string_view>

#include "base/support.h"

namespace gx::driver {
namespace {

std::span<const Elf64_Phdr> segments_of(const dl_phdr_info& binary) {
  return {binary.dlpi_phdr, binary.dlpi_phnum};
}

bool holds_this_code(const dl_phdr_info& binary) {
  const auto here = reinterpret_cast<uintptr_t>(&holds_this_code) - binary.dlpi_addr;
  return std::ranges::any_of(segments_of(binary), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  });
}

std::string_view digest_of(const dl_phdr_info& binary) {
  for (const Elf64_Phdr& segment : segments_of(binary)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes = std::bit_cast<const char*>(binary.dlpi_addr + segment.p_vaddr);
    const int64_t alignment = segment.p_align == 8 ? 8 : 4;
    for (int64_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + at);
      const int64_t name = at + int64_t{sizeof note};
      const int64_t contents = round_up(name + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID && std::string_view(notes + name) == ELF_NOTE_GNU) {
        return {notes + contents, note.n_descsz};
      }
      at = round_up(contents + note.n_descsz, alignment);
    }
  }
  return {};
}

int add_digest(dl_phdr_info* binary, size_t /*size*/, void* digests) {
  const bool is_llvm = std::string_view(binary->dlpi_name).find("libLLVM") != std::string::npos;
  if (!is_llvm && !holds_this_code(*binary)) return 0;
  const std::string_view digest = digest_of(*binary);
  *static_cast<std::string*>(digests) += digest;
  return digest.empty() ? -1 : 0;
}

}  // namespace

const std::string& build_id() {
  static const auto* const id = [] {
    auto* digests = new std::string;
    if (dl_iterate_phdr(add_digest, digests) != 0) digests->clear();
    return digests;
  }();
  return *id;
}

}  // namespace gx::driver
