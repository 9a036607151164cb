#pragma once

#include <string>
#include <vector>

#include "ir/build.h"
#include "support/literals.h"

namespace gx::ir {

struct Operand {
  Type type;
  test::Distribution values;

  /// A distribution of one value stands for a constant, such as a combiner's identity.
  bool varies() const { return is_inexact(type.dtype) && values.low != values.high; }
};

/// One use of an op, with the operands that it is tried on.
struct Example {
  Op op;
  std::vector<Operand> operands;

  Types types() const { return map_each(operands, &Operand::type); }
  Literals draw(std::mt19937_64& engine) const;
};

/// Uses of every op that has rules of its own, with scalars and empty arrays among them.
const std::vector<Example>& examples();

/// The comparator that orders tuples of these types by their first element.
Region by_first(const std::vector<DType>& dtypes);
/// The combiner that keeps the (float64, int32) pair with the larger float.
Region arg_max();

}  // namespace gx::ir
