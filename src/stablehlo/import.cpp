#include "stablehlo/import.h"

#include "stablehlo/import/bounds.h"
#include "stablehlo/import/scope.h"

namespace gx::stablehlo {
namespace {

constexpr std::string_view what = "import";

void require_one_device(const Module& module) {
  for (const char* count : {"mhlo.num_partitions", "mhlo.num_replicas"}) {
    const int64_t devices = module.attributes.integer_or(count, 1);
    require(devices <= 1, what,
            "the program is sharded over {} devices ({}), but Gradix runs a program on one; place "
            "its arrays on a single device, and use jax.vmap in place of pmap or shard_map",
            devices, count);
  }
}

Port port_of(const ValueType& declared, Type type, const Attributes& attributes) {
  std::string memory_kind = attributes.string_or("mhlo.memory_kind", "");
  if (memory_kind == "device") memory_kind.clear();
  return {std::move(type), declared.kind == ValueType::Kind::token, std::move(memory_kind)};
}

bool is_donated(const Attributes& argument) {
  return argument.contains("tf.aliasing_output") || argument.boolean_or("jax.buffer_donor", false);
}

void add_parameters(Program& program, const Function& entry) {
  for (size_t i = 0; i < entry.body.arguments.size(); ++i) {
    const Attributes& attributes = entry.argument_attributes[i];
    for (const ValueType& leaf : leaves_of(entry.type_of(entry.body.arguments[i]))) {
      require(leaf.is_static(), what, "argument {} of @{} is a {}, but needs a static shape", i,
              entry.name, leaf.text());
      if (is_donated(attributes)) program.donated.push_back(std::ssize(program.parameters));
      program.parameters.push_back(port_of(leaf, leaf_type(leaf), attributes));
    }
  }
}

void add_results(Program& program, const Function& entry) {
  for (size_t i = 0; i < entry.result_types.size(); ++i) {
    for (const ValueType& leaf : leaves_of(entry.result_types[i])) {
      const ir::Value result = program.graph->results()[program.results.size()];
      program.results.push_back(port_of(leaf, result.type(), entry.result_attributes[i]));
    }
  }
}

/// Adds the op to the place with which a message may end.
std::string naming_op(std::string message, std::string_view op) {
  const size_t place = message.rfind(" (at ");
  if (place == std::string::npos) return fmt::format("{} (in {})", message, op);
  return message.insert(place + 2, fmt::format("in {} ", op));
}

}  // namespace

Program import_module(const Module& module, const ImportOptions& options) {
  Import import(module, options);
  Program program{.name = module.name};
  try {
    require_one_device(module);
    const Function& entry = import.function(options.entry);
    require_bounded(import, entry);
    add_parameters(program, entry);
    program.graph = ir::build(map_each(program.parameters, &Port::type),
                              [&](const ir::Values& x) { return import.call(entry, x); });
    add_results(program, entry);
  } catch (const Error& error) {
    if (import.current == nullptr) throw;
    throw Error(naming_op(error.what(), import.current->name));
  }
  return program;
}

}  // namespace gx::stablehlo
