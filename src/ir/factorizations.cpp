#include "ir/factorizations.h"

#include <array>

#include "base/support.h"

namespace gx::ir {

bool is_compiled(const runtime::ExternalCall& call) {
  constexpr std::array direct = {"potrf", "trsm", "gtsv", "lu", "geqrf", "orgqr"};
  constexpr std::array iterative = {"syevd", "gesdd", "gesvd"};
  const bool is_direct = contains(direct, call.target);
  const auto has_elements = [](const Type& type) { return type.size().value_or(0) > 0; };
  if ((!is_direct && !contains(iterative, call.target)) ||
      !std::ranges::all_of(call.operands, has_elements) || !is_float(call.operands[0].dtype)) {
    return false;
  }
  if (is_direct) return true;

  // Rotations take several times the operations of LAPACK's methods, which lanes must make up for.
  const Type& matrices = call.operands[0];
  const int64_t rows = matrices.shape.end()[-2].value(), columns = matrices.shape.back().value();
  const int64_t members = matrices.size().value() / (rows * columns);
  const int64_t longest = std::clamp<int64_t>(2 * members, 5, matrices.dtype == float32 ? 32 : 20);
  const auto fits = [&](const Type& x) { return x.size().value() <= members * max_lane_elements; };
  return std::min(rows, columns) <= longest && rows * columns <= 4 * longest * longest &&
         std::ranges::all_of(call.results, fits);
}

}  // namespace gx::ir
