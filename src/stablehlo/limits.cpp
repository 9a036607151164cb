#include "stablehlo/limits.h"

#include "stablehlo/module.h"

namespace gx::stablehlo {

constexpr std::string_view subject = "StableHLO";

void Nested::check(int depth) {
  require(depth <= max_nesting, subject, "the program nests deeper than the limit of {} levels",
          max_nesting);
}

void Budget::spend(int64_t items) {
  spent_ += items;
  require(spent_ <= limit_, subject,
          "the program's attributes and types expand to more than the limit of {} items", limit_);
}

void check_shape(std::span<const int64_t> shape) {
  require(shape.size() <= max_rank, subject, "a tensor has {} axes; the limit is {}", shape.size(),
          max_rank);
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size == dynamic_size || size == 0) continue;
    require(size > 0, subject, "an axis has the negative length {}", size);
    require(size <= max_elements / elements, subject,
            "a tensor has more than the limit of {} elements", max_elements);
    elements *= size;
  }
}

}  // namespace gx::stablehlo
