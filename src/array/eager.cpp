#include "array/eager.h"

#include <algorithm>

#include "array/executables.h"
#include "array/recent_cache.h"
#include "array/trace.h"
#include "ir/build.h"

namespace gx::detail {
namespace {

using runtime::Memory;

/// An op with the form of its operands, each of which is stored along some of its axes.
struct Request {
  TypedOp call;
  std::vector<Axes> stored;

  bool operator==(const Request&) const = default;
  size_t hash() const { return call.hash(); }
};

struct Plan {
  std::string_view op;
  Types results;
  /// None if the results have no elements.
  std::shared_ptr<const runtime::Executable> executable;
  std::vector<int64_t> sizes;
};

bool is_elementwise(const ir::Op& op) {
  return op.is<ir::Unary, ir::Binary, ir::Compare, ir::Select, ir::Convert, ir::Threefry,
               ir::StopGradient>();
}

/// An elementwise request over as few axes as its broadcasts allow, and at least one.
Request merge_axes(const Request& request) {
  const Extents& shape = request.call.operands[0].shape;
  const auto is_stored = [&](int axis) {
    return map_each(request.stored,
                    [&](const Axes& axes) { return shape.empty() || contains(axes, axis); });
  };
  Extents merged;
  Request result{request.call, std::vector<Axes>(request.stored.size())};
  for (int axis = 0; axis == 0 || axis < std::ssize(shape); ++axis) {
    const std::vector<bool> stored = is_stored(axis);
    if (axis == 0 || stored != is_stored(axis - 1)) {
      for (size_t i = 0; i < stored.size(); ++i) {
        if (stored[i]) result.stored[i].push_back(static_cast<int>(merged.size()));
      }
      merged.emplace_back(1);
    }
    if (!shape.empty()) merged.back() *= shape[axis];
  }
  for (Type& operand : result.call.operands) operand.shape = merged;
  return result;
}

/// The request's graph over run-time sizes, whose values are appended to `sizes`.
ir::Region graph_for_any_size(const Request& request, std::vector<int64_t>& sizes) {
  const auto generalize = [&](Extent extent) {
    sizes.push_back(extent.value());
    return Extent::symbol(static_cast<int>(sizes.size()) - 1);
  };
  const auto& [op, types] = request.call;
  ir::Builder builder;
  ir::Values operands;
  for (size_t i = 0; i < types.size(); ++i) {
    Extents shape =
        i > 0 && is_elementwise(op) ? operands[0].shape() : map_each(types[i].shape, generalize);
    const bool holds_index_vectors = op.is<ir::Gather, ir::Scatter>() && i == types.size() / 2;
    if (holds_index_vectors) shape.back() = types[i].shape.back();
    const ir::Value source = builder.parameter({types[i].dtype, pick(shape, request.stored[i])});
    operands.push_back(ir::broadcast(source, shape, request.stored[i]));
  }
  return builder.finish(ir::emit_all(op.map_extents(generalize), operands));
}

Plan make_plan(const Request& request) {
  Plan plan{request.call.op.name(), request.call.op.infer(request.call.operands)};
  if (std::ranges::all_of(plan.results, [](const Type& type) { return type.size() == 0; })) {
    return plan;
  }
  plan.executable = executable_for(graph_for_any_size(
      is_elementwise(request.call.op) ? merge_axes(request) : request, plan.sizes));
  return plan;
}

Arrays run(const Plan& plan, std::span<const void* const> arguments) try {
  Arrays results;
  InlineVector<void*, 4> places;
  for (const Type& type : plan.results) {
    results.push_back(make_array(type, Memory(type.bytes().value())));
    places.push_back(results.back().state()->memory.data());
  }
  if (plan.executable != nullptr) plan.executable->run(arguments, places, plan.sizes);
  return results;
} catch (const Error& error) {
  fail_to_compute(plan.op, plan.results, error);
}

Arrays run(const Request& request, std::span<const void* const> arguments) {
  thread_local RecentCache<Request, Plan, 1024> plans;
  return run(plans.get(request, [&] { return make_plan(request); }), arguments);
}

Arrays run_kernel(const ir::Op& op, std::span<const Array> operands) {
  Request request{{op, types_of(operands)}};
  InlineVector<Reading, 4> readings;
  InlineVector<const void*, 4> arguments;
  for (const Array& operand : operands) {
    Reading reading(*operand.state(), op.name());
    request.stored.push_back(stored_axes(*operand.state()));
    arguments.push_back(reading.stored().data());
    readings.push_back(std::move(reading));
  }
  return run(request, arguments);
}

Arrays run_control(const ir::Op& op, std::span<const Array> operands) {
  const Types types = types_of(operands);
  const auto* call = op.as<ir::Call>();
  const Plan plan{op.name(), op.infer(types),
                  executable_for(call != nullptr ? call->body : graph_of(op, types))};
  const auto readings =
      map_each(operands, [&](const Array& x) { return Reading(*x.state(), op.name()); });
  return run(plan, map_each(readings, [](const Reading& reading) -> const void* {
               return reading.dense().data();
             }));
}

/// The same elements under another shape, in the same memory.
Array view(const Array& x, const Type& type, std::string_view op) {
  ArrayState& state = *x.state();
  const Reading reading(state, op);
  const Axes axes = stored_axes(state);
  if (axes.empty() || type.shape == state.type().shape) {
    return make_array(type, reading.stored(), axes);
  }
  return make_array(type, reading.dense());
}

Array defer_broadcast(const ir::Broadcast& op, const Array& x, const Type& type) {
  if (!std::ranges::is_sorted(op.axes)) {
    Axes order = axis_range(0, static_cast<int>(op.axes.size()));
    std::ranges::sort(order, {}, [&](int axis) { return op.axes[axis]; });
    const Array sorted = run_kernel(ir::Transpose{order}, {&x, 1})[0];
    return defer_broadcast({op.shape, pick(op.axes, order)}, sorted, type);
  }
  ArrayState& state = *x.state();
  Axes axes;
  for (const int axis : stored_axes(state)) {
    if (op.shape[op.axes[axis]] == state.shape[axis]) axes.push_back(op.axes[axis]);
  }
  return make_array(type, Reading(state, ir::Broadcast::name).stored(), axes);
}

}  // namespace

Arrays run_eagerly(const ir::Op& op, std::span<const Array> operands) {
  if (is_control(op)) return run_control(op, operands);
  if (const auto* constant = op.as<ir::Constant>()) {
    return {make_array(constant->literal.type(), constant->literal.memory())};
  }
  if (!op.is<ir::Broadcast, ir::Reshape, ir::Bitcast, ir::StopGradient, ir::Barrier>()) {
    return run_kernel(op, operands);
  }
  const Types types = op.infer(types_of(operands));
  if (const auto* broadcast = op.as<ir::Broadcast>()) {
    return {defer_broadcast(*broadcast, operands[0], types[0])};
  }
  if (op.is<ir::Bitcast>()) {
    return {make_array(types[0], Reading(*operands[0].state(), op.name()).dense())};
  }
  Arrays views;
  for (size_t i = 0; i < types.size(); ++i) views.push_back(view(operands[i], types[i], op.name()));
  return views;
}

Memory carry_out_broadcast(const ArrayState& state) {
  const void* const source = state.stretch->source.data();
  const Request identity{{ir::StopGradient{}, {state.type()}}, {state.stretch->axes}};
  return std::move(run(identity, {&source, 1})[0].state()->memory);
}

}  // namespace gx::detail
