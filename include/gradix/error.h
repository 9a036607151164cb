#pragma once

#include <stdexcept>

namespace gx {

/// A place in the user's source. Functions take one as a defaulted last argument.
class Location {
 public:
  /// The caller's line, by default. The name of the file must never be freed.
  static constexpr Location current(const char* file = __builtin_FILE(),
                                    unsigned line = __builtin_LINE()) {
    Location location;
    location.file_ = file;
    location.line_ = line;
    return location;
  }

  constexpr const char* file_name() const { return file_; }
  /// 0 for an unknown place.
  constexpr unsigned line() const { return line_; }

 private:
  const char* file_ = "";
  unsigned line_ = 0;
};

/// What Gradix throws. The message names the op, the cause and the caller's line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gx
