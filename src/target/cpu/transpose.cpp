#include "target/cpu/transpose.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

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

}  // namespace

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

}  // namespace gx::cpu
