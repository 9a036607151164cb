#include "target/cpu/likeness.h"

#include <algorithm>

#include "kernel/analysis.h"
#include "kernel/rewrite.h"

namespace gx::cpu {
namespace {

using namespace kernel;

/// The sweeps whose length has no say in the order of a sum.
std::vector<Sweep*> maps_of(Block& sweeps) {
  std::vector<Sweep*> maps;
  for (Statement& statement : sweeps.statements) {
    if (statement.as<Sweep>()->reductions.empty()) maps.push_back(statement.as<Sweep>());
  }
  return maps;
}

Exprs floats_in(const std::vector<Sweep*>& maps) {
  Exprs roots;
  for (const Sweep* map : maps) append(roots, roots_of(*map));
  Exprs floats;
  walk(roots, [&](Expr x) {
    if (is_constant(x) && (x.dtype() == float32 || x.dtype() == float64)) floats.push_back(x);
    return true;
  });
  return floats;
}

/// A listing writes a float as one word, such as "0.5:f32".
std::string without_floats(std::string_view text) {
  std::string rest;
  for (size_t at = text.find(":f"); at != std::string_view::npos; at = text.find(":f")) {
    rest += text.substr(0, text.rfind(' ', at) + 1);
    text.remove_prefix(at + 1);
  }
  return rest += text;
}

}  // namespace

void Differences::supply(Call& call) const {
  for (Access& address : call.addresses) {
    if (const auto start = starts.find(address.buffer); start != starts.end()) {
      address.offset = start->second;
    }
  }
  for (Index& integer : call.integers) {
    if (const auto value = values.find(integer.expr()); value != values.end()) {
      integer = value->second;
    }
  }
}

void take_out_starts(Block& sweeps, Differences& differences) {
  auto& starts = differences.starts;
  std::vector<Access> accesses;
  for (const Statement& statement : sweeps.statements) {
    append(accesses, accesses_of(*statement.as<Sweep>()));
  }
  for (const Access& access : accesses) {
    const int64_t start = access.offset.constant_part() * itemsize(access.dtype);
    int64_t& lowest = starts.try_emplace(access.buffer, start).first->second;
    lowest = std::min(lowest, start);
  }
  for (const Access& access : accesses) {
    int64_t& start = starts[access.buffer];
    if (access.buffer->home == Home::local || start % itemsize(access.dtype) != 0) start = 0;
  }
  std::erase_if(starts, [](const auto& start) { return start.second <= 0; });
  if (starts.empty()) return;

  Rewriter shift([&](Access access) {
    if (const auto start = starts.find(access.buffer); start != starts.end()) {
      access.offset = access.offset - start->second / itemsize(access.dtype);
    }
    return access;
  });
  for (Statement& statement : sweeps.statements) {
    Sweep& sweep = *statement.as<Sweep>();
    sweep = shift(std::move(sweep));
    for (auto* axes : {&sweep.axes, &sweep.reduced_axes}) {
      for (Axis& axis : *axes) axis.extent = shift(axis.extent);
    }
  }
}

bool Families::take_out_floats(Block& sweeps, const std::string& text, Differences& differences) {
  const std::vector<Sweep*> maps = maps_of(sweeps);
  const Exprs own = floats_in(maps);
  Exprs& shared =
      floats_.try_emplace(without_floats(text) += std::to_string(own.size()), own).first->second;
  if (shared == own) return false;
  Rewriter take_out;
  for (size_t i = 0; i < own.size(); ++i) {
    if (shared[i] == own[i]) continue;
    shared[i] = {};
    const Expr bits = Context::current().new_variable(int64);
    const DType dtype = own[i].dtype();
    take_out.replace(own[i], bitcast(dtype, dtype == float32 ? cast(uint32, bits) : bits));
    differences.values[bits] = own[i]->immediate;
  }
  for (Sweep* map : maps) *map = take_out(std::move(*map));
  return true;
}

}  // namespace gx::cpu
