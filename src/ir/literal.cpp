#include "ir/literal.h"

#include <cstring>

#include "ir/scalar.h"

namespace gx::ir {
namespace {

Literal holding(DType dtype, const Scalar& value) {
  const Literal literal(Type{dtype, {}});
  store(literal, 0, value);
  return literal;
}

}  // namespace

Literal Literal::scalar(DType dtype, double value) {
  return holding(dtype, Scalar::round(float64, value));
}

Literal Literal::integer(DType dtype, int64_t value) {
  return holding(dtype, Scalar::wrap(int64, value));
}

bool Literal::operator==(const Literal& other) const {
  if (type_ != other.type_) return false;
  const int64_t bytes = type_.bytes().value();
  return bytes == 0 || data() == other.data() || std::memcmp(data(), other.data(), bytes) == 0;
}

}  // namespace gx::ir
