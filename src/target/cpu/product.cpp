#include "target/cpu/product.h"

#include <fmt/format.h>

#include <algorithm>

#include "target/cpu/amx.h"

namespace gx::cpu {
namespace {

using namespace kernel;

/// Each row has an address of its own, and general registers run out beyond this.
constexpr int max_rows = 8;
constexpr int multipliers_per_core = 2;

int lanes_of(DType sum, const Hardware& hardware) { return hardware.vector_bytes / itemsize(sum); }

ProductFormat choose_format(const Hardware& hardware, DType operand, DType sum, int64_t rows,
                            int64_t columns, int64_t depth) {
  const bool pairs =
      operand == bfloat16 && sum == float32 && hardware.bfloat16_unit != MatrixUnit::none;
  if (pairs && hardware.bfloat16_unit == MatrixUnit::amx) {
    if (const auto tiles = amx::format_for(rows, columns, depth)) return *tiles;
  }
  const int lanes = lanes_of(sum, hardware);
  // A quarter of the registers is left for the operands.
  const int sums = hardware.vector_registers * 3 / 4;
  const int64_t needed = std::max<int64_t>(ceil_div(columns, int64_t{lanes}), 1);
  int widest = rows <= 2 ? sums / 3 : sums / 6;
  if (widest == 4 && needed < 16 && needed % 4 != 0 && needed % 3 == 0) widest = 3;
  const auto vectors = static_cast<int>(std::min<int64_t>(needed, widest));
  const int64_t tallest = std::min(sums / vectors, max_rows);
  // A few rows are shared out evenly, so that no block is left nearly empty.
  const int64_t height =
      rows <= 3 * tallest ? ceil_div(rows, std::max<int64_t>(ceil_div(rows, tallest), 1)) : tallest;
  return {.operand = pairs ? bfloat16 : sum,
          .sum = sum,
          .group = pairs ? 2 : 1,
          .rows = static_cast<int>(std::max<int64_t>(height, 1)),
          .columns = vectors * lanes};
}

/// One block of sums, and which of its edges can be cut short.
struct Shape {
  DType word;
  DType sum;
  int rows;
  int vectors;
  int lanes;
  /// Whether the last vector of the sums, and of the right side, ends early.
  bool ragged_sums = false;
  bool ragged_right = false;

  std::string name() const {
    return fmt::format("product_{}_{}_{}x{}{}", word, sum, rows, vectors * lanes,
                       ragged_right  ? "_unpadded"
                       : ragged_sums ? "_ragged"
                                     : "");
  }
};

Expr multiply_add(Expr a, Expr b, Expr c) {
  if (a.dtype() != c.dtype()) return dot_pairs(a, b, c);
  return is_float(c.dtype()) ? fma(a, b, c) : a * b + c;
}

/// Each strip of rows stays in the first cache while the panels stream past it.
Function define(const Shape& shape) {
  Function function{.name = shape.name()};
  Parameters take(function);
  const Buffer *a = take.buffer(), *b = take.buffer(), *c = take.buffer();
  const Index a_row = take.integer(), a_step = take.integer();
  const Index b_step = take.integer(), b_panel = take.integer(), c_row = take.integer();
  const Index rows = take.integer(), panels = take.integer(), depth = take.integer();
  const Index last_lanes = take.integer({1, shape.lanes}), accumulate = take.integer({0, 1});

  const Axis lane = new_axis(shape.lanes);
  const auto inside = [&](bool ragged, int vector) {
    return ragged && vector == shape.vectors - 1 ? lane.variable.expr() < last_lanes.expr()
                                                 : boolean(true);
  };
  function.body.loop(ceil_div(rows, shape.rows), [&](Block& strip_body, Index strip) {
    // Rows past the end repeat the last one, and so store the same sums again.
    const auto row = [&](int r) { return min(strip * shape.rows + r, rows - 1); };
    strip_body.loop(panels, [&](Block& body, Index panel) {
      const Buffer* sums =
          allocate_local(body, shape.sum, int64_t{shape.rows} * shape.vectors * shape.lanes);
      const auto for_all_sums = [&](Block& block,
                                    const std::function<Store(int, int, const Access&)>& store) {
        Sweep sweep{.axes = {lane}};
        for (int r = 0; r < shape.rows; ++r) {
          for (int v = 0; v < shape.vectors; ++v) {
            sweep.stores.push_back(store(
                r, v, {sums, shape.sum, lane.variable + (r * shape.vectors + v) * shape.lanes}));
          }
        }
        block.add(std::move(sweep));
      };
      const auto output = [&](int r, int v) {
        const Index column = (panel * shape.vectors + v) * shape.lanes + lane.variable;
        return Access{c, shape.sum, row(r) * c_row + column, inside(shape.ragged_sums, v)};
      };

      for_all_sums(
          body, [&](int, int, const Access& sum) { return Store{sum, from_bits(shape.sum, 0)}; });
      body.loop(depth, [&](Block& step, Index k) {
        for_all_sums(step, [&](int r, int v, const Access& sum) {
          const Expr left = load({a, shape.word, row(r) * a_row + k * a_step});
          const Expr right =
              load({b, shape.word, panel * b_panel + k * b_step + v * shape.lanes + lane.variable,
                    inside(shape.ragged_right, v)});
          return Store{sum, multiply_add(left, right, load(sum))};
        });
      });
      body.loop(accumulate, [&](Block& once, Index) {
        for_all_sums(once, [&](int r, int v, const Access& sum) {
          return Store{sum, load(sum) + load(output(r, v))};
        });
      });
      for_all_sums(body,
                   [&](int r, int v, const Access& sum) { return Store{output(r, v), load(sum)}; });
    });
  });
  return function;
}

Access shifted(Access access, Index by) {
  access.offset = access.offset + by;
  return access;
}

/// The whole panels, and then the rest of the columns, of some rows.
void multiply_rows(Block& block, const Product& product, Shape shape, Index first_row, Index rows,
                   Routines& routines) {
  if (rows == 0) return;
  const int width = product.format.columns;
  const auto call = [&](Block& body, Index first_panel, Index panels, Index last_lanes) {
    routines[shape.name()] = [shape] { return define(shape); };
    const auto& [a, b, c] = std::tie(product.a, product.b, product.c);
    body.add(Call{shape.name(),
                  {shifted(a.origin, first_row * a.row_stride),
                   shifted(b.origin, first_panel * b.column_stride),
                   shifted(c.origin, first_row * c.row_stride + first_panel * width)},
                  {a.row_stride, a.column_stride, b.row_stride, b.column_stride, c.row_stride, rows,
                   panels, product.depth, last_lanes, Index(cast(int64, product.accumulate))}});
  };
  const Index whole = product.columns / width;
  if (whole != 0) call(block, 0, whole, shape.lanes);

  const Index rest = product.columns % width;
  const Index vectors = ceil_div(rest, shape.lanes);
  shape.ragged_sums = rest % shape.lanes != 0;
  shape.ragged_right = shape.ragged_sums && !product.padded;
  const Bounds possible = vectors.bounds();
  Switch choice{vectors - possible.low};
  for (shape.vectors = static_cast<int>(possible.low); shape.vectors <= possible.high;
       ++shape.vectors) {
    Block& body = choice.cases.emplace_back();
    if (shape.vectors > 0) call(body, whole, 1, rest - (shape.vectors - 1) * shape.lanes);
  }
  block.add(choice.cases.size() == 1 ? Statement(std::move(choice.cases[0])) : std::move(choice));
}

}  // namespace

MatrixEngine matrix_engine(const Hardware& hardware) {
  return {
      .format =
          [hardware](DType operand, DType sum, int64_t rows, int64_t columns, int64_t depth) {
            return choose_format(hardware, operand, sum, rows, columns, depth);
          },
      .rate =
          [hardware](const ProductFormat& format) {
            if (amx::is_format(format)) return amx::rate;
            return static_cast<double>(multipliers_per_core * lanes_of(format.sum, hardware) *
                                       format.group);
          },
      .tile_bytes = hardware.l2_bytes,
  };
}

void multiply(Block& block, const Product& product, const Hardware& hardware, Routines& routines) {
  const ProductFormat& format = product.format;
  if (amx::is_format(format)) return amx::multiply(block, product, routines);
  const int lanes = lanes_of(format.sum, hardware);
  Shape shape{product.a.origin.dtype, format.sum, format.rows, format.columns / lanes, lanes};
  const auto left_over = static_cast<int>((product.rows % format.rows).constant().value_or(0));
  multiply_rows(block, product, shape, 0, product.rows - left_over, routines);
  shape.rows = left_over;
  multiply_rows(block, product, shape, product.rows - left_over, left_over, routines);
}

}  // namespace gx::cpu
