#include "optimize/expand_complex.h"

#include "ir/build.h"
#include "ir/scalar.h"
#include "optimize/complex_math.h"
#include "optimize/control.h"
#include "optimize/rewrite.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// What stands for one value: its real and imaginary parts, or itself alone if it is not complex.
using Parts = Values;
using PartsList = std::vector<Parts>;

Parts parts_of(Complex z) { return {z.re, z.im}; }
Complex as_complex(const Parts& parts) { return {parts[0], parts[1]}; }

bool has_complex(const Types& types) {
  return std::ranges::any_of(types, is_complex, &Type::dtype);
}

bool has_complex(const Graph& graph) {
  return any_node(graph, [](const Node& node) { return has_complex(node.types); });
}

Values flatten(const PartsList& list) {
  Values flat;
  for (const Parts& parts : list) append(flat, parts);
  return flat;
}

/// Deals `flat` out to values of these types.
PartsList regroup(const Values& flat, const Types& types) {
  auto next = flat.begin();
  return map_each(types, [&](const Type& type) {
    Parts parts = {*next++};
    if (is_complex(type.dtype)) parts.push_back(*next++);
    return parts;
  });
}

/// The real array that has the same bytes.
Type interleaved_type(Type type) {
  if (is_complex(type.dtype)) type.shape.emplace_back(2);
  return type.with(real_type(type.dtype));
}

Parts deinterleave(Value pairs) {
  const int last = pairs.rank() - 1;
  const Extents shape = pick(pairs.shape(), axis_range(0, last));
  return {reshape(slice_axis(pairs, last, {0, 1}), shape),
          reshape(slice_axis(pairs, last, {1, 2}), shape)};
}

/// The pairs from which `deinterleave` took this as the part with that number, or no value.
Value pairs_of(Value part, int number) {
  if (!part.node->op.is<Reshape>()) return {};
  const Node& half = *part.node->operands[0].node;
  const auto* slice = half.op.as<Slice>();
  const Type pairs = interleaved_type(part.type().with(complex_type(part.dtype())));
  const bool fits = slice != nullptr && half.operands[0].type() == pairs &&
                    slice->ranges.back() == Range{number, number + 1};
  return fits ? half.operands[0] : Value();
}

Value interleave(const Parts& parts) {
  if (parts.size() == 1) return parts[0];
  const Value pairs = pairs_of(parts[0], 0);
  if (pairs.node != nullptr && pairs == pairs_of(parts[1], 1)) return pairs;
  const int last = parts[0].rank();
  return emit(Concatenate{last}, insert_axis(parts[0], last, 1), insert_axis(parts[1], last, 1));
}

Parts expand_constant(const Literal& literal) {
  const Type& type = literal.type();
  if (type.rank() > 0) return deinterleave(constant({interleaved_type(type), literal.memory()}));
  // A combiner may hold a scalar constant, but no Slice.
  const Scalar::Complex z = load(literal).complex();
  return {scalar(real_type(type.dtype), z.real()), scalar(real_type(type.dtype), z.imag())};
}

Parts expand_convert(const Parts& x, DType dtype) {
  const Value re = convert(x[0], real_type(dtype));
  if (is_complex(dtype)) return {re, x.size() == 2 ? convert(x[1], re.dtype()) : zeros(re.type())};
  if (dtype == bool_) return {binary(BinaryKind::or_, re, convert(x[1], bool_))};
  return {re};
}

Parts expand_unary(UnaryKind kind, Complex z) {
  if (kind == UnaryKind::real) return {z.re};
  if (kind == UnaryKind::imag) return {z.im};
  if (kind == UnaryKind::abs) return {magnitude(z)};
  return parts_of(unary(kind, z));
}

Parts expand_dot(Dot dot, Complex a, Complex b) {
  dot.dtype = real_type(dot.dtype);
  return {emit(dot, a.re, b.re) - emit(dot, a.im, b.im),
          emit(dot, a.re, b.im) + emit(dot, a.im, b.re)};
}

/// Applies a linear op to the real parts and to the imaginary parts. Both share the real operands.
Parts apply_to_each_part(const Op& op, const PartsList& operands) {
  return {emit_all(op, map_each(operands, [](const Parts& x) { return x.front(); })).front(),
          emit_all(op, map_each(operands, [](const Parts& x) { return x.back(); })).front()};
}

PartsList emit_expanded(const Graph& graph, PartsList arguments);

Values expand_control(const Node& node, const PartsList& operands) {
  Control control(node.op, map_each(operands, [](const Parts& x) { return x.front(); }));
  auto operand = operands.begin() + std::ssize(control.selector);
  for (const Control::Input& input : std::exchange(control.inputs, {})) {
    for (const Value part : *operand++) control.inputs.push_back({part, input.role});
  }
  return control.emit([](const Graph& region, const Values& parameters, bool /*is_condition*/) {
    return flatten(emit_expanded(region, regroup(parameters, types_of(region.parameters()))));
  });
}

/// Expands a combiner or a comparator. Its parameters come in runs of `run_length` values that
/// stand for the same array; their real parts come first, then their imaginary parts.
Region expand_scalar_region(const Region& region, size_t run_length) {
  if (!has_complex(*region)) return region;
  Builder builder;
  const Values& parameters = region->parameters();
  PartsList arguments(parameters.size());
  for (size_t run = 0; run < parameters.size(); run += run_length) {
    const DType dtype = parameters[run].dtype();
    for (int part = 0; part < (is_complex(dtype) ? 2 : 1); ++part) {
      for (size_t i = run; i < run + run_length; ++i) {
        arguments[i].push_back(builder.parameter({real_type(dtype)}));
      }
    }
  }
  return builder.finish(flatten(emit_expanded(*region, arguments)));
}

/// For Reduce, Cumulative, Scatter and Sort. A sum or an overwrite treats the parts apart.
Values expand_combining(const Node& node, const PartsList& operands) {
  const Region region = node.op.regions().front();
  const DType dtype = node.types.front().dtype;
  const bool adds = combiner_kind(*region) == BinaryKind::add;
  if (node.types.size() == 1 && is_complex(dtype) && !node.op.is<Sort>() &&
      (adds || is_overwrite(*region))) {
    const DType part = real_type(dtype);
    Region on_parts = adds ? combiner(BinaryKind::add, part) : overwrite(part);
    return apply_to_each_part(node.op.map_regions([&](const Region&) { return on_parts; }),
                              operands);
  }
  Region expanded = expand_scalar_region(region, node.op.is<Sort>() ? 2 : 1);
  return emit_all(node.op.map_regions([&](const Region&) { return expanded; }), flatten(operands));
}

/// A target sees complex numbers as they lie in memory.
Values expand_external(External op, const PartsList& operands) {
  const Types types = std::exchange(op.types, map_each(op.types, interleaved_type));
  Values parts;
  for (const Value result : emit_all(std::move(op), map_each(operands, interleave))) {
    append(parts, is_complex(types[result.index].dtype) ? deinterleave(result) : Parts{result});
  }
  return parts;
}

/// The parts of all the node's results, in order.
Values expand(const Node& node, const PartsList& operands) {
  const Op& op = node.op;
  if (Control::matches(op)) return expand_control(node, operands);
  if (const auto* external = op.as<External>()) return expand_external(*external, operands);
  if (op.is<Reduce, Cumulative, Scatter, Sort>()) return expand_combining(node, operands);
  if (op.is<Barrier>() || !(has_complex(node.types) || has_complex(types_of(node.operands)))) {
    return emit_all(op, flatten(operands));
  }

  const auto z = [&](int i) { return as_complex(operands[i]); };
  const Type& type = node.types.front();
  return op.visit(Overloaded{
      [&](const Constant& source) { return expand_constant(source.literal); },
      [&](const Iota& iota) {
        return expand_convert({emit(Iota{type.with(real_type(type.dtype)), iota.axis})},
                              type.dtype);
      },
      [&](const Unary& f) { return expand_unary(f.kind, z(0)); },
      [&](const Binary& f) {
        if (f.kind == BinaryKind::complex) return flatten(operands);
        return parts_of(binary(f.kind, z(0), z(1)));
      },
      [&](const Compare& f) { return Parts{compare(f.direction, z(0), z(1))}; },
      [&](const Convert&) { return expand_convert(operands[0], type.dtype); },
      [&](const Bitcast&) {
        return deinterleave(emit(Bitcast{real_type(type.dtype)}, interleave(operands[0])));
      },
      [&](const Dot& dot) { return expand_dot(dot, z(0), z(1)); },
      [&](const auto& /*moves_elements*/) { return apply_to_each_part(op, operands); },
  });
}

PartsList retype_parts(PartsList list, const Types& types) {
  for (size_t i = 0; i < list.size(); ++i) {
    for (Value& part : list[i]) part = retype(part, types[i].with(real_type(types[i].dtype)));
  }
  return list;
}

PartsList emit_expanded(const Graph& graph, PartsList arguments) {
  return interpret(graph, retype_parts(std::move(arguments), types_of(graph.parameters())),
                   [](const Node& node, const PartsList& operands) {
                     return retype_parts(regroup(expand(node, operands), node.types), node.types);
                   });
}

}  // namespace

Region expand_complex(const Region& graph) {
  if (!has_complex(*graph)) return graph;
  Builder builder;
  const PartsList arguments = map_each(graph->parameters(), [&](Value original) {
    const Value parameter = builder.parameter(interleaved_type(original.type()));
    return is_complex(original.dtype()) ? deinterleave(parameter) : Parts{parameter};
  });
  return builder.finish(map_each(emit_expanded(*graph, arguments), interleave));
}

}  // namespace gx::optimize
