#include "ir/reference.h"

#include <cstring>

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/evaluate.h"

namespace gx::ir {

void for_each_index(const Extents& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.size());
  for (int64_t left = product(shape).value(); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis].value()) break;
      index[axis] = 0;
    }
  }
}

int64_t offset_of(const Type& type, const Index& index) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t extent = type.shape[axis].value();
    expect(index[axis] >= 0 && index[axis] < extent, "an index in bounds");
    offset = offset * extent + index[axis];
  }
  return offset;
}

void place(Index& index, const Axes& axes, const Index& positions) {
  for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = positions[i];
}

Literal generate(const Type& type, const std::function<Scalar(int64_t)>& element) {
  const Literal result(type);
  const int64_t size = type.size().value();
  for (int64_t at = 0; at < size; ++at) store(result, at, element(at));
  return result;
}

Literal rearrange(const Type& type, const Literal& x, const std::function<Index(Index)>& source) {
  const Literal result(type);
  for_each_index(type.shape,
                 [&](const Index& index) { copy_element(x, source(index), result, index); });
  return result;
}

Literal clone(const Literal& x) {
  const Literal copy(x.type());
  std::copy_n(x.data(), x.type().bytes().value(), copy.data());
  return copy;
}

void copy_element(const Literal& from, const Index& source, const Literal& to,
                  const Index& target) {
  const int bytes = itemsize(to.type().dtype);
  std::memcpy(to.data() + offset_of(to.type(), target) * bytes,
              from.data() + offset_of(from.type(), source) * bytes, bytes);
}

Literals tuple_at(std::span<const Literal> arrays, const Index& index) {
  return map_each(arrays, [&](const Literal& array) {
    const Literal element(Type{array.type().dtype});
    copy_element(array, index, element, {});
    return element;
  });
}

void store_tuple(const Literals& arrays, const Index& index, const Literals& tuple) {
  for (size_t i = 0; i < arrays.size(); ++i) copy_element(tuple[i], {}, arrays[i], index);
}

Literals allocate(const Types& types) {
  return map_each(types, [](const Type& type) { return Literal(type); });
}

Accumulator::Accumulator(const Graph& combiner, Literals initial)
    : combiner_(combiner), tuple_(std::move(initial)), kind_(combiner_kind(combiner)) {
  if (kind_) wide_ = load(tuple_[0]).to(widest_type(tuple_[0].type().dtype));
}

void Accumulator::combine(const Literals& next) {
  if (wide_) {
    wide_ = compute(*kind_, *wide_, load(next[0]).to(wide_->dtype()));
  } else {
    tuple_ = evaluate(combiner_, joined(tuple_, next));
  }
}

Literals Accumulator::value() const {
  if (!wide_) return tuple_;
  return {generate(tuple_[0].type(), [&](int64_t) { return *wide_; })};
}

void SumOfProducts::add(const Scalar& a, const Scalar& b) {
  const DType dtype = sum_.dtype();
  sum_ = compute(BinaryKind::add, sum_, compute(BinaryKind::multiply, a.to(dtype), b.to(dtype)));
}

}  // namespace gx::ir
