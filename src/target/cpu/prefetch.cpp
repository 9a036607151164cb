#include "target/cpu/prefetch.h"

#include <algorithm>

namespace gx::cpu {
namespace {

using namespace kernel;

constexpr int64_t cache_line = 64;
/// Lines are listed in whole vectors; what spills past a row is overwritten by the next.
constexpr int64_t lines_at_once = 8;
constexpr int64_t fixed_one = 1 << 20;
constexpr const char* list_routine = "list_lines";

Function define_list() {
  Function function{.name = list_routine};
  Parameters take(function);
  const Buffer *list = take.buffer(), *origin = take.buffer();
  const Index rows = take.integer(), stride = take.integer(), lines = take.integer();
  const Access start{allocate_local(function.body, int64, 1), int64};
  function.body.add(Call{std::string(builtin::store_address), {start, {origin, uint8}}});
  const Axis lane = new_axis(lines_at_once);
  function.body.loop(rows, [&](Block& row_body, Index row) {
    row_body.loop(ceil_div(lines, lines_at_once), [&](Block& body, Index group) {
      const Index line = group * lines_at_once + lane.variable;
      const Index address = Index(load(start)) + row * stride + line * cache_line;
      body.add(
          Sweep{.axes = {lane}, .stores = {{{list, int64, row * lines + line}, address.expr()}}});
    });
  });
  return function;
}

}  // namespace

Block fetching(const std::vector<Region>& regions, Call call, Routines& routines) {
  Block block;
  if (!regions.empty()) {
    routines[list_routine] = define_list;
    int64_t capacity = 2 * lines_at_once;
    for (const Region& region : regions) capacity += region.rows.estimate() * region.lines;
    const Access list{allocate_local(block, int64, capacity), int64};
    Index count = 0;
    const auto add = [&](const Region& region) {
      block.add(Call{list_routine,
                     {{list.buffer, int64, count}, region.origin},
                     {region.rows, region.stride * itemsize(region.origin.dtype), region.lines}});
      count = count + region.rows * region.lines;
    };
    // The list starts with itself, so that there is always enough for one step.
    add({list, 1, 0, lines_at_once});
    std::ranges::for_each(regions, add);
    call.addresses.push_back(list);
    call.integers.push_back(count);
  }
  block.add(std::move(call));
  return block;
}

Prefetcher::Prefetcher(Function& routine, Index steps, int lines_per_step)
    : lines_per_step_(lines_per_step) {
  if (lines_per_step == 0) return;
  Parameters take(routine);
  list_ = take.buffer();
  const Index starts = take.integer({lines_at_once, INT32_MAX}) - lines_per_step + 1;
  pace_ = min(starts * fixed_one / steps, lines_per_step * fixed_one);
}

void Prefetcher::fetch(Block& block, Index step) const {
  for (int line = 0; line < lines_per_step_; ++line) {
    block.add(
        Call{std::string(builtin::prefetch), {{list_, int64, step * pace_ / fixed_one + line}}});
  }
}

}  // namespace gx::cpu
