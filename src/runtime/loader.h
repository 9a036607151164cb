#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>

namespace gx::runtime {

/// With GRADIX_PERF_MAP=1 loaded functions are listed in /tmp/perf-PID.map, where perf finds them.
bool wants_perf_map();

/// Relocatable ELF objects, linked by their global names into one mapping that is executable and
/// no longer writable. They may hold code and constants, and call memcpy, memmove and memset.
class LoadedCode {
 public:
  explicit LoadedCode(std::span<const std::string> objects);

  /// The address of a global symbol. Throws if no object defines it.
  void* find(const std::string& symbol) const;

 private:
  class Linker;
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* mapping) const;
  };

  std::unique_ptr<std::byte, Unmap> mapping_{nullptr, Unmap{0}};
  std::unordered_map<std::string, std::byte*> globals_;
};

}  // namespace gx::runtime
