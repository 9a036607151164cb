#pragma once

#include <unordered_map>

#include "stablehlo/module.h"
#include "stablehlo/text/scanner.h"

namespace gx::stablehlo::text {

/// Follows the locations in a text to the user's lines.
class Origins {
 public:
  /// Finds the aliases of locations, which mostly come after their uses.
  explicit Origins(std::string_view source);

  /// The innermost frame of the `loc(...)` at the scanner's position, if it names one.
  Origin at(Scanner in);

 private:
  struct Alias {
    size_t definition;
    bool is_read = false;
    Origin origin;
  };

  Origin of_alias(Scanner& in);

  std::unordered_map<std::string_view, Alias> aliases_;
  int depth_ = 0;
};

}  // namespace gx::stablehlo::text
