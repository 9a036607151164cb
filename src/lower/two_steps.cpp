#include "lower/two_steps.h"

#include "lower/fuse.h"
#include "lower/make_stages.h"
#include "transform/graphs.h"

namespace gx::lower {
namespace {

/// Copying less than this is not worth a body of twice the length.
constexpr int64_t min_doubled_state_bytes = 4 << 10;
constexpr size_t max_doubled_nodes = 500;

}  // namespace

bool copies_state(const ir::Scan& scan, const Layouts& layouts) {
  const ir::Graph& step = *scan.body;
  const auto is_large = [](const Buffer* state) {
    return state->bytes.value_or(0) >= min_doubled_state_bytes;
  };
  const auto stand_in = [](ir::Value x) -> const Buffer* {
    return kernel::new_buffer(x.dtype(), x.type().size());
  };
  const Buffers inputs = map_each(step.parameters(), stand_in);
  Buffers outputs = map_each(step.results(), stand_in);
  std::copy_n(inputs.begin() + scan.invariants, scan.carries, outputs.begin());
  const std::span states(outputs.data(), scan.carries);
  const auto is_control = [](const ir::Node& node) {
    return node.op.is<ir::While, ir::Scan, ir::Case>();
  };
  if (scan.length.value_or(0) < 2 || step.nodes().size() > max_doubled_nodes ||
      std::ranges::none_of(states, is_large) || std::ranges::any_of(step.nodes(), is_control))
    return false;

  const ConstantPool constants = [](const ir::Literal& x) {
    return kernel::new_buffer(uint8, x.type().bytes());
  };
  const Plan plan = fuse(make_stages(step, inputs, constants, layouts, Boundary::laid_out), outputs,
                         types_of(step.results()), true);
  return std::ranges::any_of(plan.stages, [&](const Stage& stage) {
    return stage.node == nullptr && is_large(stage.writes()[0]) &&
           contains(states, stage.writes()[0]);
  });
}

ir::Region two_steps(const ir::Scan& scan) {
  const auto by_role = transform::by_role(scan, types_of(scan.body->parameters()));
  return ir::build(transform::join(by_role.all(), by_role.steps), [&](const ir::Values& all) {
    using transform::drop, transform::take, transform::join;
    const size_t count = scan.body->parameters().size();
    const ir::Values first = emit_inline(*scan.body, take(all, count));
    const ir::Values second = emit_inline(
        *scan.body, join(take(all, scan.invariants), take(first, scan.carries), drop(all, count)));
    return join(take(second, scan.carries), drop(first, scan.carries), drop(second, scan.carries));
  });
}

}  // namespace gx::lower
