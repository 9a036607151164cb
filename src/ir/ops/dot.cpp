#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/contraction.h"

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

}  // namespace gx::ir
