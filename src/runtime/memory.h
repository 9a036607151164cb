#pragma once

#include <cstddef>
#include <cstdint>

namespace gx::runtime {

/// A shared handle to uninitialized bytes, 64-byte aligned, from a pool that recycles them so that
/// a warm call takes no page faults. Handles may be copied and dropped on any thread.
class Memory {
 public:
  Memory() = default;
  /// Throws an Error if the bytes cannot be had.
  explicit Memory(std::int64_t bytes);
  Memory(const Memory& other);
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory other) noexcept;
  ~Memory();

  std::byte* data() const;
  std::int64_t size() const;
  /// Whether no other handle refers to these bytes.
  bool is_unique() const;
  explicit operator bool() const { return block_ != nullptr; }

 private:
  struct Block;
  Block* block_ = nullptr;
};

/// Returns the pool's idle memory to the system.
void release_cached_memory();

}  // namespace gx::runtime
