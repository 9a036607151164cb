#include "target/cpu/inner_products.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "target/cpu/prefetch.h"
#include "target/cpu/sums.h"

namespace gx::cpu::inner_products {
namespace {

using namespace kernel;

constexpr int max_columns = 4;
constexpr int max_rows = 6;
constexpr int lines_per_step = 3;

struct Shape {
  DType word;
  DType sum;
  int rows;
  int columns;
  int lanes;
  bool ragged_depth;
  bool prefetches;

  std::string name() const {
    return fmt::format("inner_products_{}_{}_{}x{}{}{}", word, sum, rows, columns,
                       ragged_depth ? "_ragged" : "", prefetches ? "_fetching" : "");
  }
};

/// Adds up the lanes of each vector, by adding neighbours until one is left of each.
const Buffer* total_each(Block& block, const Buffer* vectors, const Shape& shape) {
  const Axis lane = new_axis(shape.lanes);
  int count = shape.rows * shape.columns;
  for (int left = shape.lanes; left > 1; left /= 2) {
    const Buffer* halved =
        allocate_local(block, shape.sum, round_up(ceil_div(count, 2), 2) * shape.lanes);
    Sweep sweep{.axes = {lane}};
    for (int first = 0; first < count; first += 2) {
      const Index pair = lane.variable * 2 + first * shape.lanes;
      sweep.stores.push_back(
          {{halved, shape.sum, lane.variable + first / 2 * shape.lanes},
           load({vectors, shape.sum, pair}) + load({vectors, shape.sum, pair + 1})});
    }
    block.add(std::move(sweep));
    vectors = halved;
    count = static_cast<int>(ceil_div(count, 2));
  }
  return vectors;
}

Function define(const Shape& shape) {
  Function function{.name = shape.name()};
  Parameters take(function);
  const Buffer *a = take.buffer(), *b = take.buffer(), *c = take.buffer();
  const Index a_row = take.integer(), b_column = take.integer(), c_row = take.integer();
  const Index rows = take.integer(), columns = take.integer(), depth = take.integer({0, INT32_MAX});
  const Index accumulate = take.integer({0, 1});
  const Index strips = ceil_div(rows, shape.rows), panels = ceil_div(columns, shape.columns);
  const Index steps = depth / shape.lanes;
  const Prefetcher prefetcher(function, strips * panels * steps,
                              shape.prefetches ? lines_per_step : 0);

  function.body.loop(strips, [&](Block& strip_body, Index strip) {
    strip_body.loop(panels, [&](Block& body, Index panel) {
      // Rows and columns past the end repeat the last one.
      const auto row = [&](int r) { return min(strip * shape.rows + r, rows - 1); };
      const auto column = [&](int j) { return min(panel * shape.columns + j, columns - 1); };
      const Sums sums(body, shape.sum, shape.rows, shape.columns, shape.lanes);
      const auto advance = [&](Block& block, Index step, Expr inside) {
        const Index k = step * shape.lanes + sums.lane();
        sums.add_products(
            block, [&](int r) { return load({a, shape.word, row(r) * a_row + k, inside}); },
            [&](int j) { return load({b, shape.word, column(j) * b_column + k, inside}); });
      };
      body.loop(steps, [&](Block& block, Index step) {
        prefetcher.fetch(block, (strip * panels + panel) * steps + step);
        advance(block, step, boolean(true));
      });
      if (shape.ragged_depth)
        advance(body, steps, sums.lane().expr() < (depth % shape.lanes).expr());

      const Buffer* totals = total_each(body, sums.buffer(), shape);
      Sweep output{.axes = {new_axis(shape.columns)}};
      const Index j = output.axes[0].variable;
      for (int r = 0; r < shape.rows; ++r) {
        Access target{
            c, shape.sum, row(r) * c_row + panel * shape.columns + j,
            j.expr() < max(min(columns - panel * shape.columns, shape.columns), 0).expr()};
        const Expr before = load({c, shape.sum, target.offset, target.guard & (0 < accumulate)});
        output.stores.push_back(
            {target, before + load({totals, shape.sum, j + r * shape.columns})});
      }
      body.add(std::move(output));
    });
  });
  return function;
}

}  // namespace

ProductFormat format_for(ProductFormat format, int64_t rows, int64_t columns,
                         const Hardware& hardware) {
  format.runs_along_depth = true;
  format.columns = even_share(columns, max_columns);
  format.rows = even_share(rows, std::min(sum_registers(hardware) / format.columns, max_rows));
  return format;
}

double efficiency(const ProductFormat& format, int64_t depth, const Hardware& hardware) {
  // Adding up the lanes, and storing few sums at a time, costs about as much as this many steps.
  constexpr double closing_steps = 5;
  const double steps = static_cast<double>(depth) / (lanes_of(format.sum, hardware) * format.group);
  return steps / (std::ceil(steps) + closing_steps * std::ceil(steps / 32) + 1e-3);
}

void multiply(Block& block, const Product& product, const Hardware& hardware, Routines& routines) {
  const auto& [format, a, b, c] = std::tie(product.format, product.a, product.b, product.c);
  const int lanes = lanes_of(format.sum, hardware);
  const Shape shape{a.origin.dtype,           format.sum, format.rows,
                    format.columns,           lanes,      product.depth % lanes != 0,
                    !product.upcoming.empty()};
  routines[shape.name()] = [shape] { return define(shape); };
  block.add(fetching(product.upcoming,
                     Call{shape.name(),
                          {a.origin, b.origin, c.origin},
                          {a.row_stride, b.column_stride, c.row_stride, product.rows,
                           product.columns, product.depth, Index(cast(int64, product.accumulate))}},
                     routines));
}

}  // namespace gx::cpu::inner_products
