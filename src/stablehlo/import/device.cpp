// Ops about devices. A program runs on one, where sharding changes nothing and a collective has
// only its own operand to work on.

#include "ir/build.h"
#include "stablehlo/import/scope.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

void require_one_device(const SourceOp& op, std::string_view attribute) {
  const Attribute* groups = op.attributes.find(attribute);
  // Groups may also be axes of a mesh, whose size the module's count of partitions has settled.
  if (groups == nullptr || !(groups->is_elements() || groups->is_list())) return;
  require(std::ranges::all_of(groups->integers(), [](int64_t device) { return device <= 0; }),
          op.name,
          "Gradix runs a program on one device and has no collectives over several; use jax.vmap "
          "with an axis_name in place of pmap or shard_map");
}

Values collective(const SourceOp& op) {
  require_one_device(op, "replica_groups");
  Values results = op.operands;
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
  return op.scope.run(op.operation.regions[0], op.operands);
}

Values no_results(const SourceOp& /*op*/) { return {}; }

Values refuse_transfer(const SourceOp& op) {
  fail(op.name,
       "Gradix has no channels to the host or to other devices; pass the data as an argument or "
       "a result, or use jax.experimental.io_callback");
}

Values refuse_quantized(const SourceOp& op) {
  fail(op.name, "Gradix has no quantized types; scale and convert to an integer or FP8 type");
}

}  // namespace

Translations device_translations() {
  Translations table = {
      {"stablehlo.collective_permute", 1, single(collective_permute)},
      {"stablehlo.partition_id", 0, single(device_number)},
      {"stablehlo.replica_id", 0, single(device_number)},
      {"sdy.manual_computation", variadic, inline_region},
      {"sdy.named_computation", variadic, inline_region},
      {"sdy.sharding_group", 1, no_results},
  };
  const auto add = [&](const Translate& translate, std::initializer_list<const char*> names) {
    for (const char* name : names) table.push_back({name, variadic, translate});
  };
  add(collective, {"stablehlo.all_gather", "stablehlo.all_reduce", "stablehlo.all_to_all",
                   "stablehlo.collective_broadcast", "stablehlo.cross-replica-sum",
                   "stablehlo.reduce_scatter"});
  add(refuse_transfer,
      {"stablehlo.infeed", "stablehlo.outfeed", "stablehlo.recv", "stablehlo.send"});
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
