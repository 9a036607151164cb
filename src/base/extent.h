#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/support.h"

namespace gx {

/// The length of an axis: a constant, or a polynomial in sizes that are known only at run time.
/// Equal polynomials compare equal. Arithmetic that overflows throws.
class Extent {
 public:
  struct Factor;
  struct Term;

  constexpr Extent(int64_t value = 0) : constant_(value) {}
  /// The run-time size with this number.
  static Extent symbol(int number);

  bool is_static() const { return terms_ == nullptr; }
  /// The constant; it is an error to ask a run-time size for it.
  int64_t value() const {
    if (!is_static()) refuse_symbolic();
    return constant_;
  }
  /// The constant, or `guess` for a run-time size. For heuristics only.
  int64_t value_or(int64_t guess) const { return is_static() ? constant_ : guess; }
  int64_t evaluate(std::span<const int64_t> sizes) const;

  /// The extent is constant() plus the sum of terms().
  int64_t constant() const { return constant_; }
  std::span<const Term> terms() const;

  bool operator==(const Extent&) const = default;
  size_t hash() const;
  std::string text() const;

  friend Extent operator+(Extent a, Extent b);
  friend Extent operator*(Extent a, Extent b);
  friend Extent operator-(Extent a) { return a * -1; }
  friend Extent operator-(Extent a, Extent b) { return a + -b; }
  Extent& operator+=(Extent other) { return *this = *this + other; }
  Extent& operator*=(Extent other) { return *this = *this * other; }
  friend Extent floor_div(Extent a, Extent b);
  friend Extent ceil_div(Extent a, Extent b) { return floor_div(a + b - 1, b); }
  friend Extent max(Extent a, Extent b);
  friend Extent min(Extent a, Extent b) { return -max(-a, -b); }

 private:
  Extent(int64_t constant, std::vector<Term> terms);
  [[noreturn]] void refuse_symbolic() const;

  int64_t constant_;
  const std::vector<Term>* terms_ = nullptr;  // Interned, so the pointer stands for the value.
};

struct Extent::Factor {
  enum class Kind : std::uint8_t { symbol, quotient, maximum };
  Kind kind;
  Extent a;  // For a symbol, its number.
  Extent b;
};

struct Extent::Term {
  int64_t coefficient;
  std::vector<Factor> factors;
};

// Shape rules refuse only what is wrong for every run-time size. Whoever supplies the sizes
// checks the rest, by applying the same rules to them.
inline bool may_equal(Extent a, Extent b) { return (a - b).value_or(0) == 0; }
inline bool may_be_at_most(Extent a, Extent b) { return (a - b).value_or(0) <= 0; }

using Extents = std::vector<Extent>;

Extent product(std::span<const Extent> extents);
bool may_equal(std::span<const Extent> a, std::span<const Extent> b);

}  // namespace gx

template <>
struct fmt::formatter<gx::Extent> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const gx::Extent& extent, format_context& context) const {
    return fmt::format_to(context.out(), "{}", extent.text());
  }
};
