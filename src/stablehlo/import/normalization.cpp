// Batch normalization, as the arithmetic that defines it.

#include "ir/build.h"
#include "ir/checks.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

/// Moves between arrays shaped like the first operand and vectors with one element per feature.
class Features {
 public:
  explicit Features(const SourceOp& op)
      : shape_(op.operands[0].shape()),
        axis_(op.axis("feature_index")),
        epsilon_(op.attributes.at("epsilon").real()) {
    require_axis(op.name, axis_, op.operands[0].type());
    others_ = other_axes(op.operands[0].rank(), {axis_});
  }

  Value spread(Value vector) const { return broadcast(vector, shape_, {axis_}); }
  Value total(Value array) const { return sum(array, others_); }
  Value average(Value total) const {
    return total / full_like(total, static_cast<double>(product(pick(shape_, others_)).value()));
  }
  Value deviation(Value variance) const {
    return unary(UnaryKind::sqrt, variance + full_like(variance, epsilon_));
  }
  Value normalize(Value x, Value mean, Value variance) const {
    const Value centered = x - spread(mean);
    return centered / spread(deviation(variance));
  }

 private:
  Extents shape_;
  int axis_;
  double epsilon_;
  Axes others_;
};

/// Operands: the array, the scale and the offset.
Value rescale(const SourceOp& op, const Features& features, Value mean, Value variance) {
  const Value normalized = features.normalize(op.operands[0], mean, variance);
  const Value scaled = normalized * features.spread(op.operands[1]);
  return scaled + features.spread(op.operands[2]);
}

Value inference(const SourceOp& op) {
  return rescale(op, Features(op), op.operands[3], op.operands[4]);
}

Values training(const SourceOp& op) {
  const Features features(op);
  const Value mean = features.average(features.total(op.operands[0]));
  const Value centered = op.operands[0] - features.spread(mean);
  const Value variance = features.average(features.total(centered * centered));
  return {rescale(op, features, mean, variance), mean, variance};
}

/// Operands: the array, the scale, the mean, the variance and the result's gradient.
Values gradient(const SourceOp& op) {
  const Features features(op);
  const Value variance = op.operands[3];
  const Value incoming = op.operands[4];
  const Value normalized = features.normalize(op.operands[0], op.operands[2], variance);
  const Value of_scale = features.total(incoming * normalized);
  const Value of_offset = features.total(incoming);
  const Value centered = incoming - features.spread(features.average(of_offset));
  const Value projected = centered - normalized * features.spread(features.average(of_scale));
  return {projected * features.spread(op.operands[1] / features.deviation(variance)), of_scale,
          of_offset};
}

}  // namespace

Translations normalization_translations() {
  return {
      {"stablehlo.batch_norm_inference", 5, single(inference)},
      {"stablehlo.batch_norm_training", 3, training},
      {"stablehlo.batch_norm_grad", 5, gradient},
  };
}

}  // namespace gx::stablehlo
