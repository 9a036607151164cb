#include "stablehlo/import/bounds.h"

namespace gx::stablehlo {
namespace {

struct Size {
  int64_t ops = 0;
  int depth = 0;
};

/// Measures each function once, so that calls that multiply cost no time.
class Measure {
 public:
  explicit Measure(Import& import) : import_(import) {}

  Size of(const Function& function, int above) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    std::optional<Size>& size = entry->second;
    if (is_new) size = of(function.body, above);
    require(size.has_value(), "import", "@{} calls itself", function.name);
    require_depth(above + size->depth);
    return *size;
  }

 private:
  static void require_depth(int depth) {
    require(depth <= max_inlined_depth, "import", "calls and regions nest more than {} deep",
            max_inlined_depth);
  }

  Size of(const Region& region, int above) {
    require_depth(above + 1);
    Size total{.ops = std::ssize(region.operations), .depth = 1};
    const auto add = [&](Size inner) {
      total = {total.ops + inner.ops, std::max(total.depth, inner.depth + 1)};
    };
    for (const Operation& op : region.operations) {
      const Operation* outer = std::exchange(import_.current, &op);
      for (const Region& inner : op.regions) add(of(inner, above + 1));
      if (const Function* callee = import_.callee(op)) add(of(*callee, above + 1));
      require(total.ops <= max_inlined_ops, "import",
              "the program has more than {} ops once its calls are inlined", max_inlined_ops);
      import_.current = outer;
    }
    return total;
  }

  Import& import_;
  /// Empty while the function is being measured.
  std::unordered_map<const Function*, std::optional<Size>> sizes_;
};

}  // namespace

void require_bounded(Import& import, const Function& entry) { Measure(import).of(entry, 0); }

}  // namespace gx::stablehlo
