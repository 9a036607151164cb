#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/contraction.h"
#include "ir/reference.h"

namespace gx::ir {
namespace {

/// The three roles of one operand's axes.
struct Side {
  Side(int rank, const Axes& batch, const Axes& contracting)
      : batch(batch),
        contracting(contracting),
        free(other_axes(rank, joined(batch, contracting))) {}

  Axes batch;
  Axes contracting;
  Axes free;
};

Side left(const Dot& dot, int rank) { return {rank, dot.lhs_batch, dot.lhs_contracting}; }
Side right(const Dot& dot, int rank) { return {rank, dot.rhs_batch, dot.rhs_contracting}; }

/// The result's axes, by where they come from.
struct ResultAxes {
  ResultAxes(const Side& a, const Side& b) {
    const int first_lhs = static_cast<int>(a.batch.size());
    const int first_rhs = first_lhs + static_cast<int>(a.free.size());
    batch = axis_range(0, first_lhs);
    lhs = axis_range(first_lhs, first_rhs);
    rhs = axis_range(first_rhs, first_rhs + static_cast<int>(b.free.size()));
  }

  Axes batch;
  Axes lhs;
  Axes rhs;
};

}  // namespace

Type Dot::infer(const Type& lhs, const Type& rhs) const {
  require_accumulator(name, lhs, rhs, dtype);
  require_axes(name, "batch and contracting axes", joined(lhs_batch, lhs_contracting), lhs);
  require_axes(name, "batch and contracting axes", joined(rhs_batch, rhs_contracting), rhs);
  const auto require_match = [&](std::string_view role, const Axes& of_lhs, const Axes& of_rhs) {
    require(may_equal(pick(lhs.shape, of_lhs), pick(rhs.shape, of_rhs)), name,
            "{} axes {} of {} do not match axes {} of {}", role, listed(of_lhs), lhs,
            listed(of_rhs), rhs);
  };
  require_match("batch", lhs_batch, rhs_batch);
  require_match("contracting", lhs_contracting, rhs_contracting);
  return {dtype, joined(pick(lhs.shape, lhs_batch), pick(lhs.shape, left(*this, lhs.rank()).free),
                        pick(rhs.shape, right(*this, rhs.rank()).free))};
}

Literal Dot::evaluate(const Type& result, const Literal& lhs, const Literal& rhs) const {
  const Side a = left(*this, lhs.type().rank());
  const Side b = right(*this, rhs.type().rank());
  const ResultAxes from(a, b);
  const Extents summed = pick(lhs.type().shape, a.contracting);
  const Literal products(result);
  for_each_index(result.shape, [&](const Index& index) {
    Index in_lhs(lhs.type().rank());
    Index in_rhs(rhs.type().rank());
    place(in_lhs, a.batch, pick(index, from.batch));
    place(in_rhs, b.batch, pick(index, from.batch));
    place(in_lhs, a.free, pick(index, from.lhs));
    place(in_rhs, b.free, pick(index, from.rhs));
    SumOfProducts sum(dtype);
    for_each_index(summed, [&](const Index& position) {
      place(in_lhs, a.contracting, position);
      place(in_rhs, b.contracting, position);
      sum.add(load(lhs, in_lhs), load(rhs, in_rhs));
    });
    store(products, offset_of(result, index), sum.value());
  });
  return products;
}

}  // namespace gx::ir
