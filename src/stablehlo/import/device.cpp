// Ops about devices. A program runs on one, where sharding changes nothing and a collective has
// only its own operand to work on. An asynchronous op runs where it starts.

#include "ir/build.h"
#include "stablehlo/import/scope.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

Values collective(const SourceOp& op) {
  require_one_device(op, "replica_groups");
  Values results = op.operands;
  if (op.attributes.boolean_or("has_dynamic_root", false) && !results.empty()) results.pop_back();
  // A reduction may widen its operands.
  for (int i = 0; Value& result : results) result = convert(result, op.result_dtype(i++));
  return results;
}

Value collective_permute(const SourceOp& op) {
  require_one_device(op, "source_target_pairs");
  const bool receives = !op.attributes.integers_or_empty("source_target_pairs").empty();
  return receives ? op.operands[0] : zeros(op.operands[0].type());
}

Value device_number(const SourceOp& /*op*/) { return scalar(uint32, 0); }

Values inline_region(const SourceOp& op) {
  require(op.operation.regions.size() == 1, op.name, "needs one region");
  const Region& body = op.operation.regions[0];
  // It either takes the operands, or uses them by their names outside.
  return op.scope.run(body, body.arguments.empty() ? Values() : op.operands);
}

Values call_computation(const SourceOp& op) {
  const Function* callee = op.scope.import().callee(op.operation);
  require(callee != nullptr, op.name, "needs one called computation");
  return op.scope.import().call(*callee, op.operands);
}

Values no_results(const SourceOp& /*op*/) { return {}; }

Values refuse_quantized(const SourceOp& op) {
  fail(op.name, "Gradix has no quantized types; scale and convert to an integer or FP8 type");
}

}  // namespace

Translations device_translations() {
  Translations table = {
      {"stablehlo.collective_permute", 1, single(collective_permute)},
      {"stablehlo.partition_id", 0, single(device_number)},
      {"stablehlo.replica_id", 0, single(device_number)},
      {"stablehlo.async_start", variadic, inline_region},
      {"stablehlo.async_done", variadic, pass_through},
      {"compute-on-start", variadic, call_computation},
      {"compute-on-done", variadic, pass_through},
      {"control_dep", variadic, no_results},  // It only asks for an order of work.
      {"sdy.manual_computation", variadic, inline_region},
      {"sdy.named_computation", variadic, inline_region},
      {"sdy.sharding_group", 1, no_results},
  };
  const auto add = [&](const Translate& translate, std::initializer_list<const char*> names) {
    for (const char* name : names) table.push_back({name, variadic, translate});
  };
  add(collective, {"stablehlo.all_gather", "stablehlo.all_reduce", "stablehlo.all_to_all",
                   "stablehlo.collective_broadcast", "stablehlo.collective_reduce",
                   "stablehlo.cross-replica-sum", "stablehlo.reduce_scatter"});
  add(refuse_quantized, {"stablehlo.uniform_dequantize", "stablehlo.uniform_quantize"});
  add(pass_through,
      {"builtin.unrealized_conversion_cast", "sdy.data_flow_edge", "sdy.propagation_barrier",
       "sdy.reshard", "sdy.sharding_constraint",
       // Custom calls that say where or how a value is stored.
       "annotate_device_placement", "LayoutConstraint", "MoveToDevice", "MoveToHost", "Sharding",
       "SPMDFullToShardShape", "SPMDShardToFullShape", "xla.sdy.FuncResultSharding"});
  return table;
}

}  // namespace gx::stablehlo
