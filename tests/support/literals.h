#pragma once

#include <gtest/gtest.h>

#include <iosfwd>
#include <random>
#include <vector>

#include "ir/literal.h"

namespace gx::test {

/// The array of this shape with these elements, in row-major order.
template <Element T>
ir::Literal literal(Extents shape, const std::vector<T>& elements) {
  const ir::Literal result(Type{dtype_of<T>, std::move(shape)});
  expect(result.elements<T>().size() == elements.size(), "one value per element");
  std::ranges::copy(elements, result.elements<T>().begin());
  return result;
}

/// The array of this type with these elements, converted to it.
ir::Literal literal(const Type& type, const std::vector<double>& elements);
/// The elements converted to double.
std::vector<double> to_doubles(const ir::Literal& literal);

struct Distribution {
  /// Elements are uniform between these. Integers stay within their type.
  double low = -2;
  double high = 2;
  /// The share of elements that are instead an edge case of their type: a zero of either sign, an
  /// infinity, NaN, or one of the ends of the normal range.
  double special = 0;
};

/// The same elements for the same state of the engine, with any standard library.
ir::Literal random_literal(const Type& type, std::mt19937_64& engine,
                           const Distribution& distribution = {});

/// Inexact elements may differ by `absolute + relative * |expected|`. With neither, they must be
/// equal, down to the sign of a zero.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// A relative and absolute tolerance of this many units in the last place of 1.
Tolerance ulps(DType dtype, double count);

/// Whether the types are equal and the elements close. Any NaN equals any other.
testing::AssertionResult near(const ir::Literal& actual, const ir::Literal& expected,
                              const Tolerance& tolerance = {});
testing::AssertionResult near(const ir::Literals& actual, const ir::Literals& expected,
                              const Tolerance& tolerance = {});

}  // namespace gx::test

namespace gx::ir {

/// The type, then the elements. GoogleTest prints literals through it.
std::ostream& operator<<(std::ostream& out, const Literal& literal);

}  // namespace gx::ir
