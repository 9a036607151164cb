#include "stablehlo/text/scanner.h"

#include <charconv>

namespace gx::stablehlo::text {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '$'; }
bool is_in_name(char c) { return is_in_word(c) || c == '-'; }
bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
bool is_visible(char c) { return c > ' ' && c <= '~'; }

}  // namespace

int Scanner::line() {
  if (at_ < counted_) {
    counted_ = 0;
    line_ = 1;
  }
  line_ += std::ranges::count(source_.substr(counted_, at_ - counted_), '\n');
  counted_ = at_;
  return line_;
}

int Scanner::column() const { return at_ - source_.substr(0, at_).rfind('\n'); }

std::string_view Scanner::take_while(bool (*belongs)(char)) {
  const size_t start = at_;
  while (at_ < source_.size() && belongs(source_[at_])) ++at_;
  return source_.substr(start, at_ - start);
}

char Scanner::peek() {
  take_while(is_blank);
  while (source_.substr(at_).starts_with("//")) {
    take_while([](char c) { return c != '\n'; });
    take_while(is_blank);
  }
  return here();
}

bool Scanner::seek_last(std::string_view text) {
  const size_t found = source_.rfind(text);
  if (found != std::string_view::npos) at_ = found + text.size();
  return found != std::string_view::npos;
}

bool Scanner::sees(std::string_view token) {
  if (peek() != token[0] || !source_.substr(at_).starts_with(token)) return false;
  const size_t end = at_ + token.size();
  return !is_letter(token[0]) || end == source_.size() || !is_in_word(source_[end]);
}

bool Scanner::sees_word() { return is_letter(peek()); }
bool Scanner::sees_number() { return is_digit(peek()) || here() == '-'; }

bool Scanner::accept(std::string_view token) {
  const bool seen = sees(token);
  if (seen) at_ += token.size();
  return seen;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) expected(fmt::format("`{}`", token));
}

void Scanner::expect_letter(char letter) {
  if (peek() != letter) expected(fmt::format("`{}`", letter));
  ++at_;
}

void Scanner::expected(std::string_view what) {
  if (at_end()) fail(subject, "the text is truncated: expected {}", what);
  const std::string_view next = source_.substr(at_, 24);
  const std::string_view found(next.begin(), std::ranges::find_if_not(next, is_visible));
  if (found.empty()) fail(subject, "expected {}, not the byte {:#04x}", what, here() & 0xFF);
  fail(subject, "expected {}, not `{}`", what, found);
}

std::string_view Scanner::word() {
  if (!sees_word()) expected("a name");
  return take_while(is_in_word);
}

std::string_view Scanner::name(char sigil) {
  expect({&sigil, 1});
  const size_t start = at_ - 1;
  if (take_while(is_in_name).empty()) expected("a name");
  return source_.substr(start, at_ - start);
}

std::string Scanner::key() { return sees("\"") ? string() : std::string(word()); }

std::string Scanner::symbol() {
  if (!sees("@\"")) return std::string(name('@').substr(1));
  ++at_;
  return string();
}

std::string Scanner::string() {
  expect("\"");
  std::string content;
  while (true) {
    content += take_while([](char c) { return c != '"' && c != '\\'; });
    if (here() != '\\') break;
    const std::string_view escape = source_.substr(++at_, 2);
    const size_t simple = std::string_view("\"\\nt").find(here());
    content += simple != std::string_view::npos ? "\"\\\n\t"[simple] : hexadecimal_byte(escape);
    at_ += simple != std::string_view::npos ? 1 : 2;
  }
  expect("\"");
  return content;
}

std::string_view Scanner::number() {
  if (!sees_number()) expected("a number");
  const size_t start = at_++;
  const std::string_view digits = take_while(is_in_word);
  const bool in_exponent =
      !digits.starts_with('x') && (digits.ends_with('e') || digits.ends_with('E'));
  if (in_exponent && (here() == '+' || here() == '-')) {
    ++at_;
    take_while(is_digit);
  }
  return source_.substr(start, at_ - start);
}

int64_t Scanner::integer() {
  peek();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(source_.data() + at_, source_.end(), value);
  if (error != std::errc()) expected("an integer of at most 64 bits");
  at_ = end - source_.data();
  return value;
}

void Scanner::skip_brackets() {
  constexpr std::string_view opening = "([{<";
  constexpr std::string_view closing = ")]}>";
  if (!contains(opening, peek())) expected("an opening bracket");
  int64_t open = 0;
  do {
    if (at_end()) expected("a closing bracket");
    if (here() == '"') {
      string();
    } else if (!accept("->")) {
      open += (contains(opening, here()) ? 1 : 0) - (contains(closing, here()) ? 1 : 0);
      ++at_;
    }
  } while (open > 0);
}

char hexadecimal_byte(std::string_view digits) {
  std::uint8_t byte = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
  require(end - digits.begin() == 2, subject, "expected two hexadecimal digits in a string");
  return static_cast<char>(byte);
}

}  // namespace gx::stablehlo::text
