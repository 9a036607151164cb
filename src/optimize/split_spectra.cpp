#include "optimize/split_spectra.h"

#include "ir/build.h"
#include "optimize/rewrite.h"

namespace gx::optimize {
namespace {

using namespace ir;

bool is_transform(const Node& node) {
  const auto* external = node.op.as<External>();
  return external != nullptr && external->call.target == "fft";
}

Value transform(const runtime::ExternalCall& call, Value x, bool splits_operand,
                bool splits_result) {
  Values operands = {x};
  if (splits_operand && is_complex(x.dtype()))
    operands = {unary(UnaryKind::real, x), unary(UnaryKind::imag, x)};
  const Type& whole = call.results[0];
  const Types types = splits_result && is_complex(whole.dtype)
                          ? Types(2, whole.with(real_type(whole.dtype)))
                          : Types{whole};
  const Values y = call_target(call.target, operands, types, call.attributes);
  return y.size() == 2 ? binary(BinaryKind::complex, y[0], y[1]) : y[0];
}

}  // namespace

Region split_spectra(const Region& graph) {
  return apply_recursively(graph, [&](const Region& region, const RegionPass& recurse) {
    if (!any_node(*region, is_transform)) return region;
    const auto is_outside = [&](Value x) {
      return region == graph && (x.node->op.is<Parameter>() || contains(graph->results(), x));
    };
    return build(types_of(region->parameters()), [&](const Values& parameters) {
      return interpret(*region, parameters, [&](const Node& node, Values operands) -> Values {
        if (!is_transform(node)) return emit_all(node.op.map_regions(recurse), std::move(operands));
        return {transform(node.op.as<External>()->call, operands[0], !is_outside(node.operands[0]),
                          !is_outside(node.result()))};
      });
    });
  });
}

}  // namespace gx::optimize
