#include "ir/factorizations.h"

#include "base/support.h"

namespace gx::ir {
namespace {

/// Checks what the routine's signature cannot. The runtime says what is wrong with any other call.
bool is_well_formed(const runtime::ExternalCall& call) {
  const auto is_among = [&](std::string_view attribute, std::string_view letters) {
    return call.attributes.contains(attribute) && contains(letters, call.integer(attribute));
  };
  const auto rows = [](const Type& x) { return x.shape.end()[-2].value(); };
  const auto columns = [](const Type& x) { return x.shape.back().value(); };
  const Type& a = call.operands[0];
  if (call.target == "potrf") return is_among("uplo", "LU");
  if (call.target == "syevd") return is_among("uplo", "LU") && is_among("mode", "VN");
  if (call.target == "orgqr")
    return columns(call.operands[1]) <= columns(a) && columns(a) <= rows(a);
  if (call.target == "trsm") {
    const Type& b = call.operands[1];
    return is_among("side", "LR") && is_among("uplo", "LU") && is_among("trans_x", "NTC") &&
           is_among("diag", "NU") && rows(a) == (is_among("side", "L") ? rows(b) : columns(b));
  }
  if (!call.target.starts_with("ges")) return true;
  const auto count = [&](int64_t all) {
    return is_among("mode", "A") ? all : is_among("mode", "S") ? std::min(rows(a), columns(a)) : 0;
  };
  return is_among("mode", "ASN") && columns(call.results[2]) == count(rows(a)) &&
         rows(call.results[3]) == count(columns(a));
}

bool is_real_call_of(const runtime::ExternalCall& call,
                     std::initializer_list<std::string_view> targets) {
  const auto has_elements = [](const Type& type) { return type.size().value_or(0) > 0; };
  return contains(targets, call.target) && std::ranges::all_of(call.operands, has_elements) &&
         is_float(call.operands[0].dtype) && is_well_formed(call);
}

}  // namespace

bool is_compiled(const runtime::ExternalCall& call) {
  return is_real_call_of(call, {"potrf", "trsm", "gtsv", "lu", "geqrf", "orgqr"}) ||
         is_rotated(call);
}

bool is_rotated(const runtime::ExternalCall& call) {
  if (!is_real_call_of(call, {"syevd", "gesdd", "gesvd"})) return false;
  // Rotations take several times the operations of LAPACK's methods, which lanes must make up for.
  const Type& matrices = call.operands[0];
  const int64_t rows = matrices.shape.end()[-2].value(), columns = matrices.shape.back().value();
  const int64_t members = matrices.size().value() / (rows * columns);
  const int64_t with_vectors = std::min<int64_t>(members, matrices.dtype == float32 ? 32 : 20);
  const int64_t side =
      std::max<int64_t>(call.integer("mode") == 'N' ? with_vectors * 2 / 3 : with_vectors, 5);
  const auto fits = [&](const Type& x) { return x.size().value() <= members * max_lane_elements; };
  return std::min(rows, columns) <= side && rows * columns <= side * side + 64 &&
         std::ranges::all_of(call.results, fits);
}

}  // namespace gx::ir
