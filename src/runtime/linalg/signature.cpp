#include "runtime/linalg/signature.h"

#include <fmt/format.h>

namespace gx::runtime::linalg {
namespace {

std::string_view take_word(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find(' '));
  rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  return word;
}

DType dtype_for(char letter, DType first) {
  if (letter == 'I') return int32;
  if (letter == 'R') return real_type(first);
  return letter == 'C' ? complex_type(real_type(first)) : first;
}

}  // namespace

Dimensions::Dimensions(const ExternalCall& call, Signature signature) {
  require(!call.operands.empty(), call.target, "needs operands");
  const Type& first = call.operands[0];
  require(real_type(first.dtype) == float32 || real_type(first.dtype) == float64, call.target,
          "takes float32, float64, complex64 or complex128, not {}", first);
  extents_.fill(unbound);
  batch_rank_ = std::max(first.rank() + 1 - static_cast<int>(signature.find(' ')), 0);
  for (int axis = 0; axis < batch_rank_; ++axis) batch_size_ *= first.shape[axis].value();

  std::string_view rest = signature;
  const auto fits = [&](const Type& type) { return bind(take_word(rest), type, first); };
  const Dimensions& extent = *this;
  if (!std::ranges::all_of(call.operands, fits) || take_word(rest) != "->" ||
      !std::ranges::all_of(call.results, fits) || !rest.empty() ||
      !bind('k', std::min(extent['m'], extent['n'])) || !bind('e', std::max(extent['n'] - 1, 0))) {
    fail(call.target, "({}) -> ({}) is not of the form {}, with axes below 2^31",
         fmt::join(call.operands, ", "), fmt::join(call.results, ", "), signature);
  }
}

bool Dimensions::bind(char axis, int64_t extent) {
  int& known = extents_[axis - 'a'];
  if (known == unbound) known = static_cast<int>(extent);
  return known == extent;
}

bool Dimensions::bind(std::string_view pattern, const Type& type, const Type& first) {
  if (pattern.empty() || type.dtype != dtype_for(pattern[0], first.dtype) ||
      type.rank() != batch_rank_ + std::ssize(pattern) - 1) {
    return false;
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Extent extent = type.shape[axis];
    const bool agrees = axis < batch_rank_ ? extent == first.shape[axis]
                                           : bind(pattern[1 + axis - batch_rank_], extent.value());
    if (!agrees) return false;
  }
  return true;
}

}  // namespace gx::runtime::linalg
