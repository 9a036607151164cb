#include "target/cpu/transpose.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "kernel/analysis.h"
#include "target/cpu/schedule.h"

namespace gx::cpu {
namespace {

using namespace kernel;

Function define(const std::string& name, DType dtype, int64_t side) {
  Function function{.name = name};
  Parameters take(function);
  const Buffer *to = take.buffer(), *from = take.buffer();
  const Index to_stride = take.integer(), from_stride = take.integer();
  const Index rows = take.integer(), columns = take.integer();
  const auto target = [&](Index row, Index column) {
    return Access{to, dtype, row * to_stride + column};
  };
  const auto source = [&](Index row, Index column) {
    return Access{from, dtype, column * from_stride + row};
  };

  Switch choice{Index(cast(int64, min(rows, columns) < side)), std::vector<Block>(2)};
  // The last squares step back to fit, and so copy some elements twice.
  choice.cases[0].loop(ceil_div(rows, side), [&](Block& strip, Index i) {
    strip.loop(ceil_div(columns, side), [&](Block& body, Index j) {
      const Index row = min(i * side, rows - side);
      const Index column = min(j * side, columns - side);
      body.add(Call{std::string(builtin::transpose_square),
                    {target(row, column), source(row, column)},
                    {to_stride, from_stride, side}});
    });
  });
  choice.cases[1].loop(rows, [&](Block& strip, Index row) {
    strip.loop(columns, [&](Block& body, Index column) {
      body.assign({{target(row, column), load(source(row, column))}});
    });
  });
  function.body.add(std::move(choice));
  return function;
}

/// Adds a call that copies `rows` by `columns` elements, which are adjacent along a row of `to` and
/// along a column of `from`.
void transpose(Block& block, const Tile& to, const Tile& from, Index rows, Index columns,
               const Hardware& hardware, Routines& routines) {
  const DType dtype = unsigned_type(itemsize(to.origin.dtype));
  const int64_t widest =
      std::min(hardware.vector_bytes / itemsize(dtype), hardware.vector_registers / 2);
  const auto fitting =
      static_cast<std::uint64_t>(std::min({rows.estimate(), columns.estimate(), widest}));
  const auto side = static_cast<int64_t>(std::bit_floor(std::max<std::uint64_t>(fitting, 2)));
  const std::string name = fmt::format("transpose_{}_{}", dtype, side);
  routines[name] = [=] { return define(name, dtype, side); };
  block.add(
      Call{name, {to.origin, from.origin}, {to.row_stride, from.column_stride, rows, columns}});
}

}  // namespace

bool transpose_loads(Block& block, Sweep whole, size_t lane_axis, const Hardware& hardware,
                     Routines& routines) {
  std::optional<size_t> row_axis;
  std::vector<Access> turned;
  for (const Access& load : loads_in(roots_of(whole))) {
    const std::optional<size_t> axis = turning_axis(whole, load, lane_axis);
    if (!row_axis) row_axis = axis;
    if (axis && axis == row_axis) turned.push_back(load);
  }
  if (!row_axis) return false;
  const Axis rows = whole.axes[*row_axis];
  const Axis columns = whole.axes[lane_axis];
  std::erase_if(whole.axes, [&](const Axis& axis) {
    return axis.variable == rows.variable || axis.variable == columns.variable;
  });
  const auto tile_at = [&](const Access& access, Index row, Index column) {
    Rewriter corner(rows.variable, row);
    corner.replace(columns.variable, column);
    return Tile{corner(access), *stride(access.offset, rows.variable),
                *stride(access.offset, columns.variable)};
  };
  const auto& [target, value] = whole.stores[0];
  const bool only_copies =
      whole.stores.size() == 1 && value == load(turned[0]) && is_true(target.guard) &&
      constant_stride(target.offset, columns.variable) == 1 && stride(target.offset, rows.variable);

  for_each_point(block, whole.axes, false, [&](Block& outer, Rewriter point) {
    if (only_copies) {
      return transpose(outer, tile_at(point(whole.stores[0].target), 0, 0),
                       tile_at(point(turned[0]), 0, 0), rows.extent, columns.extent, hardware,
                       routines);
    }
    const int64_t height =
        std::min<int64_t>(rows.extent.estimate(), 64 / itemsize(turned[0].dtype));
    const int64_t length = std::min(columns.extent.estimate(), near_bytes / 64);
    const auto part = [](const Axis& axis, int64_t size, Index number) {
      return axis.extent % size == 0 ? Index(size) : min(size, axis.extent - number * size);
    };
    outer.loop(ceil_div(rows.extent, height), [&](Block& strip, Index i) {
      strip.loop(ceil_div(columns.extent, length), [&](Block& body, Index j) {
        Sweep tile{.axes = {rows, columns}};
        Rewriter inside;
        restrict_axis(tile.axes[0], i * height, part(rows, height, i), inside);
        restrict_axis(tile.axes[1], j * length, part(columns, length, j), inside);
        for (const Access& source : turned) {
          const Access copy{allocate_local(body, source.dtype, height * length), source.dtype};
          transpose(body, {copy, length, 1}, tile_at(point(source), i * height, j * length),
                    tile.axes[0].extent, tile.axes[1].extent, hardware, routines);
          inside.replace(load(point(source)),
                         load({copy.buffer, copy.dtype,
                               tile.axes[0].variable * length + tile.axes[1].variable}));
        }
        tile.stores = inside(point(whole.stores));
        const Schedule plan = schedule(tile, {1, choose_lanes(tile, hardware).width}, hardware);
        for_each_point(body, std::span(tile.axes).first(1), false, [&](Block& line, Rewriter row) {
          map_row(line, row(tile.stores), tile.axes[1], plan);
        });
      });
    });
  });
  return true;
}

}  // namespace gx::cpu
