#include "target/cpu/product.h"

#include "target/cpu/amx.h"
#include "target/cpu/inner_products.h"
#include "target/cpu/outer_products.h"
#include "target/cpu/sums.h"

namespace gx::cpu {
namespace {

using namespace kernel;

constexpr double multipliers_per_core = 2;
/// Beyond this many columns, packing the right side always pays.
constexpr int64_t max_narrow_columns = 32;

/// The share of whole blocks that an extent fills.
double filled(int64_t extent, int64_t block) {
  extent = std::max<int64_t>(extent, 1);
  return static_cast<double>(extent) / static_cast<double>(round_up(extent, block));
}

std::vector<RatedFormat> formats_for(const ProductSize& size, const Hardware& hardware) {
  const auto& [operand, sum, rows, columns, depth] = size;
  const bool pairs =
      operand == bfloat16 && sum == float32 && hardware.bfloat16_unit != MatrixUnit::none;
  if (pairs && hardware.bfloat16_unit == MatrixUnit::amx) {
    if (const auto tiles = amx::format_for(rows, columns, depth))
      return {{*tiles, amx::rate * filled(rows, tiles->rows) * filled(columns, tiles->columns)}};
  }
  const bool in_pairs =
      pairs || (operand == int16 && sum == int32 && hardware.instructions != InstructionSet::neon);
  const ProductFormat types{
      .operand = in_pairs ? operand : sum, .sum = sum, .group = in_pairs ? 2 : 1};
  const double peak = multipliers_per_core * lanes_of(sum, hardware) * types.group;
  const ProductFormat outer = outer_products::format_for(types, rows, columns, hardware);
  std::vector<RatedFormat> formats = {
      {outer, peak * outer_products::efficiency(outer, hardware) * filled(rows, outer.rows) *
                  filled(columns, lanes_of(sum, hardware))}};
  if (columns <= max_narrow_columns && depth > 0) {
    const ProductFormat inner = inner_products::format_for(types, rows, columns, hardware);
    formats.push_back({inner, peak * inner_products::efficiency(inner, depth, hardware) *
                                  filled(rows, inner.rows) * filled(columns, inner.columns)});
  }
  return formats;
}

}  // namespace

MatrixEngine matrix_engine(const Hardware& hardware) {
  return {[hardware](const ProductSize& size) { return formats_for(size, hardware); },
          hardware.l2_bytes};
}

void multiply(Block& block, const Product& product, const Hardware& hardware, Routines& routines) {
  if (amx::is_format(product.format)) {
    amx::multiply(block, product, routines);
  } else if (product.format.runs_along_depth) {
    inner_products::multiply(block, product, hardware, routines);
  } else {
    outer_products::multiply(block, product, hardware, routines);
  }
}

}  // namespace gx::cpu
