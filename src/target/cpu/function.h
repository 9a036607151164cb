#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernel/statement.h"

namespace gx::cpu {

/// A block of the kernel IR that becomes one function of machine code.
struct Function {
  enum class Role : std::uint8_t {
    /// Reached by a Call.
    kernel,
    /// Reached by a Grid, whose body is one Call of it.
    task,
    /// Reached by the runtime. It finds its buffers by their homes.
    entry,
  };

  std::string name;
  Role role = Role::kernel;
  /// What a Call's addresses and integers stand for.
  std::vector<const kernel::Buffer*> buffers;
  kernel::Indices variables;
  kernel::Index task_number;
  kernel::Block body;
};

/// Functions whose Call becomes a few instructions in place.
namespace builtin {

/// (address)
inline constexpr std::string_view prefetch = "prefetch";
/// (to, from; to's row stride, from's row stride, n) transposes n by n elements, a power of two.
inline constexpr std::string_view transpose_square = "transpose_square";

}  // namespace builtin

}  // namespace gx::cpu
