#pragma once

#include <array>

#include "runtime/external.h"

namespace gx::runtime::linalg {

/// The arrays of a call, such as "Tmn -> Tmn Ik I". A capital is an element type: T is that of the
/// first operand, R and C are its real and complex kin, and I is int32. A small letter is an axis
/// after the batch axes, which all arrays share. Always k = min(m, n) and e = max(n - 1, 0).
using Signature = std::string_view;

/// What a call makes of a signature.
class Dimensions {
 public:
  /// Throws an Error if the call does not fit.
  Dimensions(const ExternalCall& call, Signature signature);

  int operator[](char axis) const { return extents_[axis - 'a']; }
  int batch_rank() const { return batch_rank_; }
  int64_t batch_size() const { return batch_size_; }

 private:
  bool bind(char axis, int64_t extent);
  bool bind(std::string_view pattern, const Type& type, const Type& first);

  static constexpr int unbound = -1;
  std::array<int, 26> extents_;
  int batch_rank_ = 0;
  int64_t batch_size_ = 1;
};

}  // namespace gx::runtime::linalg
