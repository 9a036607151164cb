#include "kernel/sort.h"

#include "kernel/key_sort.h"
#include "kernel/merge_sort.h"
#include "kernel/rewrite.h"

namespace gx::kernel {
namespace {

Rewriter binding(const Exprs& variables, const Exprs& values) {
  Rewriter bind;
  for (size_t i = 0; i < variables.size(); ++i) bind.replace(variables[i], values[i]);
  return bind;
}

/// If the ordering only compares one integer of each tuple: that of the first, unsigned and rising.
std::optional<Expr> key_of(const Ordering& ordering) {
  const Expr before = ordering.before;
  if (before->kind != ExprKind::less || !is_integer(before->operands[0].dtype()))
    return std::nullopt;
  for (const bool rises : {true, false}) {
    const Expr key = before->operands[rises ? 0 : 1];
    const bool of_first_alone = binding(ordering.second, ordering.first)(key) == key;
    if (!of_first_alone ||
        binding(ordering.first, ordering.second)(key) != before->operands[rises ? 1 : 0])
      continue;
    const DType dtype = key.dtype();
    if (bit_width(dtype) < 8) return std::nullopt;
    const std::uint64_t sign = is_signed(dtype) ? std::uint64_t{1} << (bit_width(dtype) - 1) : 0;
    const Expr bits = bitcast(unsigned_type(itemsize(dtype)), key);
    return bits ^ from_bits(bits.dtype(), rises ? sign : ~sign);
  }
  return std::nullopt;
}

}  // namespace

void sort(Block& block, const Sweep& sweep, const Ordering& ordering) {
  const std::optional<Expr> key = key_of(ordering);
  block.loop(volume(sweep.axes), [&](Block& body, Index number) {
    Rewriter at_row;
    at_row.replace(sweep.axes, number);
    const Sweep row = at_row(sweep);
    if (key) {
      key_sort(body, row, binding(ordering.first, map_each(row.stores, &Store::value))(*key),
               ordering);
    } else {
      merge_sort(body, row, ordering);
    }
  });
}

}  // namespace gx::kernel
