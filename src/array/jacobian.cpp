#include <gradix/derivatives.h>
#include <gradix/vmap.h>

#include "array/bind.h"
#include "array/trace.h"
#include "ir/build.h"
#include "transform/mask.h"

namespace gx::detail {
namespace {

using ir::Values;
using transform::join;

Extent total_size(const Types& types) {
  Extent total = 0;
  for (const Type& type : types) total += type.size();
  return total;
}

/// For each type, its part of every unit vector of their joint space, stacked.
Arrays standard_basis(const Types& types) {
  const Extent total = total_size(types);
  return bind_emitted({}, [&](const Values&) {
    Extent offset = 0;
    return map_each(types, [&](const Type& type) {
      const Type grid{int64, {total, type.size()}};
      const ir::Value place = ir::emit(ir::Iota{grid, 0}) - ir::emit(ir::Iota{grid, 1});
      const ir::Value is_one = ir::compare(ir::Comparison::eq, place,
                                           ir::full(grid, static_cast<double>(offset.value())));
      offset += type.size();
      return ir::reshape(ir::convert(is_one, type.dtype), join(Extents{total}, type.shape));
    });
  });
}

/// Cuts an axis that runs over the joint space of `types` into the shape of each.
Arrays unravel(const Array& x, int axis, const Types& types) {
  return bind_emitted({x}, [&](const Values& in) {
    const Extents& shape = in[0].shape();
    Extent offset = 0;
    return map_each(types, [&](const Type& type) {
      const ir::Value part = ir::slice_axis(in[0], axis, {offset, offset + type.size()});
      offset += type.size();
      return ir::reshape(
          part, join(transform::take(shape, axis), type.shape, transform::drop(shape, axis + 1)));
    });
  });
}

/// `linear` applied to each unit vector, with the results stacked along `axis`.
Arrays apply_to_basis(const FlatFunction& linear, const Types& types, int axis) {
  std::vector<MappedAxis> out;
  const auto body = [&](const Arrays& unit) {
    Arrays results = linear(unit);
    out.assign(results.size(), axis);
    return results;
  };
  return flat_vmap(body, standard_basis(types), std::vector<MappedAxis>(types.size(), 0), out);
}

void require_types(std::string_view op, std::string_view what, const Arrays& arrays, bool real) {
  require(!arrays.empty(), op, "the {} holds no array", what);
  for (const Array& x : arrays) {
    const DType dtype = state_of(x, op).dtype;
    require(real ? is_float(dtype) : is_inexact(dtype), op, "the {} must hold {}, not {}", what,
            real ? "real floats" : "floats or complex numbers", type_of(x));
  }
}

Arrays by_columns(const FlatFunction& f, const Arrays& primals) {
  require_types("jacfwd", "argument", primals, true);
  const auto push = [&](const Arrays& tangents) { return flat_jvp(f, primals, tangents).second; };
  Arrays blocks;
  for (const Array& columns : apply_to_basis(push, types_of(primals), -1)) {
    append(blocks, unravel(columns, type_of(columns).rank() - 1, types_of(primals)));
  }
  return blocks;
}

Arrays by_rows(const FlatFunction& f, const Arrays& primals) {
  require_types("jacrev", "argument", primals, false);
  const auto [outputs, pullback] = flat_vjp(f, primals);
  require_types("jacrev", "result", outputs, true);
  const Arrays rows = apply_to_basis(pullback, types_of(outputs), 0);
  Arrays blocks(outputs.size() * primals.size());
  for (size_t input = 0; input < primals.size(); ++input) {
    const Arrays parts = unravel(rows[input], 0, types_of(outputs));
    for (size_t output = 0; output < outputs.size(); ++output) {
      blocks[output * primals.size() + input] = parts[output];
    }
  }
  return blocks;
}

}  // namespace

Arrays flat_jacobian(Mode mode, const FlatFunction& f, const Arrays& primals) {
  return mode == Mode::forward ? by_columns(f, primals) : by_rows(f, primals);
}

}  // namespace gx::detail
