#pragma once

#include <source_location>
#include <stdexcept>

namespace gx {

/// A place in the user's source. Functions take one as a defaulted last argument.
using Location = std::source_location;

/// What Gradix throws. The message names the op, the cause and the caller's line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gx
