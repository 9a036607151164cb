#include "array/executables.h"

#include "array/numpy/checks.h"

namespace gx::detail {

void fail_to_compute(std::string_view op, const Types& results, const Error& cause) {
  const std::string_view called = api::Entry::name();
  const auto nowhere = CallSite::replace();  // The cause ends with the caller's line.
  fail(called.empty() ? op : called, "cannot compute {}: {}",
       fmt::join(map_each(results, &Type::text), ", "), cause.what());
}

size_t TypedOp::hash() const { return hash_types(op.hash(), operands); }

}  // namespace gx::detail
