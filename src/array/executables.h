#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "runtime/executable.h"

namespace gx::detail {

/// The graph's compiled code. Small programs are also remembered by their structure, so that one
/// that is traced anew is not compiled anew.
std::shared_ptr<const runtime::Executable> executable_for(const ir::Region& graph,
                                                          const std::vector<int>& donated = {});

/// How many programs the array API has compiled in this process.
std::int64_t compilation_count();

/// Throws `cause`, such as a failed allocation, again with what was being computed. It names the
/// array function that the user called, or else `op`.
[[noreturn]] void fail_to_compute(std::string_view op, const Types& results, const Error& cause);

inline bool is_control(const ir::Op& op) {
  return op.is<ir::While, ir::Scan, ir::Case, ir::Call>();
}

/// An op with the types of its operands, as a key for caches.
struct TypedOp {
  ir::Op op;
  Types operands;

  bool operator==(const TypedOp&) const = default;
  size_t hash() const;
};

}  // namespace gx::detail
