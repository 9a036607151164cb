// Ops that the specification has dropped, and that exporters of other frameworks still write.

#include "ir/axes.h"
#include "ir/build.h"
#include "stablehlo/import/contraction.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

/// An array with a letter for each axis.
struct Term {
  Value x;
  std::string labels;

  Axes axes_of(std::string_view wanted) const {
    return map_each(wanted, [&](char label) { return position(labels, label); });
  }
};

std::string those_in(std::string labels, std::string_view set, bool are_in = true) {
  std::erase_if(labels, [&](char label) { return contains(set, label) != are_in; });
  return labels;
}

Term summed_to(const Term& term, std::string_view kept) {
  return {sum(term.x, term.axes_of(those_in(term.labels, kept, false))),
          those_in(term.labels, kept)};
}

Term contract(const Term& a, const Term& b, std::string_view kept, DType dtype) {
  const std::string shared = those_in(a.labels, b.labels);
  const std::string batch = those_in(shared, kept);
  const std::string summed = those_in(shared, kept, false);
  const Dot dot{a.axes_of(batch), b.axes_of(batch), a.axes_of(summed), b.axes_of(summed)};
  return {multiply(dot, a.x, b.x, dtype),
          batch + those_in(a.labels, shared, false) + those_in(b.labels, shared, false)};
}

Value einsum(const SourceOp& op) {
  const std::string& equation = op.attributes.at("einsum_config").string();
  size_t at = 0;
  const auto labels_until = [&](std::string_view separator, int rank) {
    const size_t end = separator.empty() ? equation.size() : equation.find(separator, at);
    std::string labels = equation.substr(at, end - at);
    require(
        end != std::string::npos && std::ssize(labels) == rank &&
            std::ranges::all_of(labels, [&](char c) { return std::ranges::count(labels, c) == 1; }),
        op.name, "'{}' must give each axis of an array its own letter", equation);
    at = end + separator.size();
    return labels;
  };
  const bool is_binary = op.operands.size() == 2;
  Term term{op.operands[0], labels_until(is_binary ? "," : "->", op.operands[0].rank())};
  const Term other{op.operands.back(), is_binary ? labels_until("->", op.operands[1].rank()) : ""};
  const std::string result = labels_until("", op.result_type().rank());
  term = is_binary ? contract(summed_to(term, result + other.labels),
                              summed_to(other, result + term.labels), result, op.result_dtype())
                   : summed_to(term, result);
  return transpose(term.x, term.axes_of(result));
}

Value torch_index_select(const SourceOp& op) {
  const Value x = op.operands[0];
  const Value indices = op.operands[1];
  const auto axis_of = [&](std::string_view attribute, int rank) {
    const int64_t axis = op.attributes.at(attribute).integer();
    return axis < 0 ? axis + rank : axis;
  };
  const int64_t axis = axis_of("dim", x.rank());
  const int64_t batches = axis_of("batch_dims", indices.rank());
  require(0 <= batches && batches <= std::min<int64_t>(axis, indices.rank()) && axis < x.rank(),
          op.name, "cannot index axis {} of {} by {} with {} batch axes", axis, x.type(),
          indices.type(), batches);
  return take(x, static_cast<int>(axis), indices, static_cast<int>(batches));
}

}  // namespace

Translations deprecated_translations() {
  return {
      {"stablehlo.einsum", 2, single(einsum)},
      {"stablehlo.unary_einsum", 1, single(einsum)},
      {"stablehlo.torch_index_select", 2, single(torch_index_select)},
  };
}

}  // namespace gx::stablehlo
