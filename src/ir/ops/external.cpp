#include "ir/checks.h"
#include "ir/reference.h"
#include "runtime/thread_pool.h"

namespace gx::ir {
namespace {

bool begins_with_bytes_of(std::span<const Type> views, const Types& types) {
  return views.size() >= types.size() &&
         may_equal(map_each(views.first(types.size()), &Type::bytes),
                   map_each(types, &Type::bytes));
}

}  // namespace

Types External::infer(std::span<const Type> operands) const {
  require(begins_with_bytes_of(operands, call.operands), call.target, "takes {}, not {}",
          listed(call.operands), listed(operands));
  require(begins_with_bytes_of(types, call.results), call.target, "gives {}, not {}",
          listed(call.results), listed(types));
  return types;
}

Literals External::evaluate(const Types& results, std::span<const Literal> operands) const {
  Literals outputs = allocate(results);
  const auto address = [](const Literal& x) -> void* { return x.data(); };
  const std::vector<void*> from = map_each(operands.first(call.operands.size()), address);
  const std::vector<void*> to = map_each(std::span(outputs).first(call.results.size()), address);
  runtime::find_target(call.target)({call, from, to, runtime::ThreadPool::of_process()});
  return outputs;
}

Tangents External::jvp(const Values& /*results*/, std::span<const Dual> /*operands*/) const {
  fail(call.target, "a custom call has no derivative");
}

std::vector<Batched> External::batch(Extent /*batch_size*/,
                                     std::span<const Batched> /*operands*/) const {
  fail(call.target, "a custom call has no batching rule");
}

Values call_target(std::string target, const Values& operands, const Types& results,
                   runtime::ExternalCall::Attributes attributes, Effects effects) {
  if (results.empty() && effects == Effects::none) return {};
  return emit_all(External{{std::move(target), std::move(attributes), types_of(operands), results},
                           results,
                           effects == Effects::ordered},
                  operands);
}

}  // namespace gx::ir
