#include "stablehlo/text/origins.h"

#include <utility>

#include "stablehlo/limits.h"

namespace gx::stablehlo::text {

Origins::Origins(std::string_view source) {
  constexpr std::string_view middle = " = loc(";
  for (size_t at = source.find(middle); at != std::string_view::npos;
       at = source.find(middle, at + 1)) {
    const std::string_view before = source.substr(0, at);
    aliases_.emplace(before.substr(before.find_last_of(" \t\n") + 1), Alias{at + 2});
  }
}

// Locations wrap each other, and the first in each leads to the innermost frame.
Origin Origins::at(Scanner in) {
  while (true) {
    if (in.sees("#")) return of_alias(in);
    if (in.sees("\"")) {
      std::string name = in.string();
      if (in.accept(":")) {
        return {std::make_shared<std::string>(std::move(name)), static_cast<int>(in.integer())};
      }
    } else if (in.accept("fused")) {
      if (in.sees("<")) in.skip_brackets();
    } else if (!in.accept("loc") && !in.accept("callsite")) {
      return {};
    }
    if (!in.accept("(") && !in.accept("[")) return {};
  }
}

Origin Origins::of_alias(Scanner& in) {
  const auto found = aliases_.find(in.name('#'));
  if (found == aliases_.end() || depth_ + 1 >= max_nesting) return {};
  Alias& alias = found->second;
  if (!std::exchange(alias.is_read, true)) {
    const Nested nested(depth_);
    in.seek(alias.definition);
    alias.origin = at(in);
  }
  return alias.origin;
}

}  // namespace gx::stablehlo::text
