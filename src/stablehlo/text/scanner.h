#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/support.h"

namespace gx::stablehlo::text {

inline constexpr std::string_view subject = "StableHLO";

/// A position in MLIR text. Each function first passes over blanks and comments; those that take
/// something throw if it is not there.
class Scanner {
 public:
  explicit Scanner(std::string_view source) : source_(source) {}

  std::string_view source() const { return source_; }
  size_t position() const { return at_; }
  void seek(size_t position) { at_ = position; }
  /// Moves past the last occurrence of the text, if there is one.
  bool seek_last(std::string_view text);
  /// The line of the position, counted from 1. It is quick if positions only grow.
  int line();
  int column() const;

  bool at_end() { return peek() == '\0' && at_ == source_.size(); }
  /// The next character, or NUL at the end.
  char peek();
  /// Whether this punctuation or this whole word is next.
  bool sees(std::string_view token);
  bool sees_word();
  bool sees_number();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// Takes a letter out of a word, such as the `x` of `2xf32`.
  void expect_letter(char letter);
  [[noreturn]] void expected(std::string_view what);

  /// Such as `stablehlo.add` or `f32`.
  std::string_view word();
  /// A name with its sigil, such as `%arg0` or `#loc3`.
  std::string_view name(char sigil);
  /// A word or a string.
  std::string key();
  /// The name after an `@`.
  std::string symbol();
  /// The content of a string, with its escapes undone.
  std::string string();
  /// The spelling of a number: decimal, with a fraction or an exponent, or hexadecimal.
  std::string_view number();
  /// A decimal integer, which may be followed by a letter as in `2x3xf32`.
  int64_t integer();
  /// Passes over an opening bracket of any kind and all up to its partner.
  void skip_brackets();

  /// Calls `item` for each of one or more items with commas between.
  template <class Item>
  void separated(const Item& item) {
    do {
      item();
    } while (accept(","));
  }
  /// The same, in brackets, where there may be none.
  template <class Item>
  void bracketed(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    if (accept(close)) return;
    separated(item);
    expect(close);
  }

 private:
  char here() const { return at_ < source_.size() ? source_[at_] : '\0'; }
  std::string_view take_while(bool (*belongs)(char));

  std::string_view source_;
  size_t at_ = 0;
  size_t counted_ = 0;  // The position whose line is `line_`.
  int line_ = 1;
};

/// The byte that two hexadecimal digits spell.
char hexadecimal_byte(std::string_view digits);

}  // namespace gx::stablehlo::text
