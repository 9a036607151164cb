#include "ir/checks.h"

#include "ir/axes.h"

namespace gx::ir {

bool may_equal(const Type& a, const Type& b) {
  return a.dtype == b.dtype && may_equal(a.shape, b.shape);
}

bool may_equal(std::span<const Type> a, std::span<const Type> b) {
  return std::ranges::equal(a, b, [](const Type& x, const Type& y) { return may_equal(x, y); });
}

void require_valid(std::string_view op, const Type& type) {
  // An empty array's other extents count too, since its strides are their products.
  int64_t bytes = itemsize(type.dtype);
  for (const Extent extent : type.shape) {
    const int64_t length = extent.value_or(1);
    require(length >= 0, op, "{} has a negative extent", type);
    require(!__builtin_mul_overflow(bytes, std::max<int64_t>(length, 1), &bytes), op,
            "{} is too large: its size in bytes overflows", type);
  }
}

void require_axis(std::string_view op, int axis, const Type& type) {
  require(axis >= 0 && axis < type.rank(), op, "{} has no axis {}", type, axis);
}

void require_axes(std::string_view op, std::string_view role, const Axes& axes, int rank,
                  const Type& of) {
  for (const int axis : axes) {
    require(axis >= 0 && axis < rank, op, "the {} {} are out of range for {}", role, listed(axes),
            of);
    require(std::ranges::count(axes, axis) == 1, op, "the {} {} repeat axis {} of {}", role,
            listed(axes), axis, of);
  }
}

void require_same_dtype(std::string_view op, const Type& a, const Type& b) {
  require(a.dtype == b.dtype, op, "{} and {} have different element types", a, b);
}

void require_same_shape(std::string_view op, const Type& a, const Type& b) {
  require(may_equal(a.shape, b.shape), op, "{} and {} have different shapes", a, b);
}

void require_same_shapes(std::string_view op, std::span<const Type> types) {
  require(!types.empty(), op, "needs at least one array");
  for (const Type& type : types.subspan(1)) require_same_shape(op, types[0], type);
}

void require_kind(std::string_view op, const Type& type, std::span<const DTypeKind> kinds) {
  if (contains(kinds, kind_of(type.dtype))) return;
  static constexpr std::string_view names[] = {"bool", "signed integer", "unsigned integer",
                                               "float", "complex"};
  const auto taken = map_each(kinds, [](DTypeKind kind) { return names[static_cast<int>(kind)]; });
  fail(op, "takes {} elements, not {}", fmt::join(taken, " or "), type);
}

void require_accumulator(std::string_view op, const Type& a, const Type& b, DType result) {
  require_same_dtype(op, a, b);
  const bool same_kind =
      kind_of(result) == kind_of(a.dtype) || (is_signed(result) && is_unsigned(a.dtype));
  require(result == a.dtype || (same_kind && bit_width(result) > bit_width(a.dtype)), op,
          "the result type {} is neither that of {} and {} nor a wider one of its kind", result, a,
          b);
}

Types require_takes(std::string_view op, std::string_view role, const Region& region,
                    std::span<const Type> parameters) {
  require(region != nullptr, op, "the {} is missing", role);
  const Types taken = types_of(region->parameters());
  require(may_equal(taken, parameters), op, "the {} takes {} but is given {}", role, listed(taken),
          listed(parameters));
  return types_of(region->results());
}

void require_signature(std::string_view op, std::string_view role, const Region& region,
                       std::span<const Type> parameters, std::span<const Type> results) {
  const Types given = require_takes(op, role, region, parameters);
  require(may_equal(given, results), op, "the {} must return {}, not {}", role, listed(results),
          listed(given));
}

bool is_scalar_op(const Node& node) {
  const bool allowed = node.op.traits().elementwise || node.op.is<Parameter, Constant, Bitcast>();
  return allowed && node.types[0].rank() == 0;
}

void require_scalar_ops(std::string_view op, std::string_view role, const Graph& region) {
  for (const Node& node : region.nodes()) {
    require(is_scalar_op(node), op,
            "the {} may hold only elementwise ops on scalars, not a {} that gives {}", role,
            node.op.name(), listed(node.types));
  }
}

void require_combiner(std::string_view op, const Region& region, std::span<const Type> arrays) {
  const Types elements = map_each(arrays, [](const Type& array) { return Type{array.dtype}; });
  require_signature(op, "combiner", region, joined(elements, elements), elements);
  require_scalar_ops(op, "combiner", *region);
}

}  // namespace gx::ir
