#pragma once

#include <fmt/core.h>
#include <gradix/error.h>

#include <string_view>
#include <utility>

namespace gx {

/// A place in a program that is read at run time. The process keeps one copy of each file's name.
Location location_in(std::string_view file, unsigned line);

/// Marks the user's line as the origin of the ops and errors that this thread makes meanwhile.
/// The outermost one wins, so that API functions can call each other.
class CallSite {
 public:
  explicit CallSite(const Location& location) : previous_(current_) {
    if (previous_.line() == 0) current_ = location;
  }
  /// Replaces the current site outright; by default with none, as around the user's own function.
  static CallSite replace(const Location& location = {}) { return {location, current_}; }
  ~CallSite() { current_ = previous_; }
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;

  static const Location& current() { return current_; }
  /// For the guard of the public headers, which cannot see this class.
  static Location exchange(const Location& location) { return std::exchange(current_, location); }

 private:
  CallSite(const Location& location, Location previous) : previous_(previous) {
    current_ = location;
  }

  static constinit inline thread_local Location current_{};
  Location previous_;
};

[[noreturn]] void throw_error(std::string_view op, fmt::string_view format, fmt::format_args args);

/// Throws an Error that reads "<op>: <message> (at <file>:<line>)".
template <class... Args>
[[noreturn]] void fail(std::string_view op, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(op, format, fmt::make_format_args(args...));
}

template <class... Args>
void require(bool holds, std::string_view op, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) [[unlikely]] {
    throw_error(op, format, fmt::make_format_args(args...));
  }
}

/// Guards an internal invariant. It throws, since nothing may abort the process that loaded us.
inline void expect(bool holds, std::string_view invariant, Location at = Location::current()) {
  require(holds, "internal error", "expected {} in {}:{}", invariant, at.file_name(), at.line());
}

[[noreturn]] inline void unreachable(Location at = Location::current()) {
  fail("internal error", "unhandled case in {}:{}", at.file_name(), at.line());
}

}  // namespace gx
