#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernel/statement.h"

// Questions about expressions and statements.
namespace gx::kernel {

/// Calls `visit` once on each node under the roots, parents first. It returns whether to go below.
void walk(const Exprs& roots, const std::function<bool(Expr)>& visit);

bool depends_on(Expr x, Index variable);
inline bool depends_on(Index x, Index variable) { return depends_on(x.expr(), variable); }
/// The distinct loads under the roots.
std::vector<Access> loads_in(const Exprs& roots);
/// About how many instructions the roots take, leaving out addresses and rare paths.
int instruction_count(const Exprs& roots);

/// How far `offset` moves when `variable` grows by one, if that is a constant.
std::optional<int64_t> constant_stride(Index offset, Index variable);
/// The same, allowing any step that is the same all along the axis.
std::optional<Index> stride(Index offset, Index variable);

/// The constant step within each aligned run of `run` values, which sees through the divisions of
/// a reshape whose rows are whole runs.
std::optional<int64_t> stride_in_runs(Index offset, const Axis& axis, int64_t run);

/// The part of a variable's range that a guard lets through.
struct Interval {
  Index variable;
  Bounds bounds;
};
/// What a guard says of single variables; it may say more than that.
std::vector<Interval> intervals_of(Expr guard);

/// The values, offsets and guards of the stores.
Exprs roots_of(const std::vector<Store>& stores);
/// What is evaluated at each point of all the axes.
Exprs point_roots(const Sweep& sweep);
Exprs roots_of(const Sweep& sweep);
/// All the loads and stores.
std::vector<Access> accesses_of(const Sweep& sweep);

using BufferVisitor = std::function<void(const Buffer*)>;
/// Calls `visit` for each buffer that the statement or one inside it may write, or may touch.
void for_each_written(const Statement& statement, const BufferVisitor& visit);
void for_each_buffer(const Statement& statement, const BufferVisitor& visit);

}  // namespace gx::kernel
