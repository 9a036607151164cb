// Loops whose steps can be counted. StableHLO has only `while`, so a scan arrives as one that
// counts, slices its inputs and updates its outputs. As a Scan it works on those arrays in place,
// and needs neither a condition nor initial outputs.

#include <unordered_map>

#include "ir/axes.h"
#include "ir/build.h"
#include "optimize/control.h"
#include "optimize/rewrite.h"
#include "optimize/rules/match.h"
#include "optimize/rules/progression.h"
#include "optimize/rules/rule.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// The start and the stride of a loop's input, if it is a constant to which each step adds one.
std::optional<Progression> as_counter(const While& loop, const Node& node, int input) {
  const Value start = node.operands[input];
  if (input < loop.invariants || start.rank() != 0 || !is_integer(start.dtype())) return {};
  const Value now = loop.body->parameters()[input];
  const Node& next = *loop.body->results()[input - loop.invariants].node;
  const auto* op = next.op.as<Binary>();
  if (op == nullptr || !contains(next.operands, now)) return {};
  const bool counts_down = op->kind == BinaryKind::subtract && next.operands[0] == now;
  const auto first = uniform_integer(start);
  const auto change = uniform_integer(next.operands[next.operands[0] == now ? 1 : 0]);
  if ((op->kind != BinaryKind::add && !counts_down) || !first || !change) return {};
  return progression_within(start.dtype(), 1, *first, counts_down ? -__int128{*change} : *change);
}

/// How often the body runs, if the condition only compares a counter with a constant.
std::optional<int64_t> count_steps(const While& loop, const Node& node) {
  const Graph& condition = *loop.condition;
  const Node& test = *condition.results()[0].node;
  const auto* comparison = test.op.as<Compare>();
  if (comparison == nullptr || condition.nodes().size() != node.operands.size() + 2) return {};
  const bool counter_is_left = made_by<Parameter>(test.operands[0]) != nullptr;
  const int input = position(condition.parameters(), test.operands[counter_is_left ? 0 : 1]);
  if (input == std::ssize(node.operands)) return {};
  const DType dtype = node.operands[input].dtype();
  const std::optional<Progression> counter = as_counter(loop, node, input);
  if (!counter || counter->stride == 0) return {};
  const std::optional<int64_t> bound = uniform_integer(test.operands[counter_is_left ? 1 : 0]);
  if (!bound || !progression_within(dtype, 1, *bound, 0)) return {};

  using enum Comparison;
  const Comparison direction = comparison->direction;
  const bool rises = counter->stride > 0;
  const int64_t pace = std::abs(counter->stride);
  int64_t distance = rises ? *bound - counter->first : counter->first - *bound;
  if (direction == (rises == counter_is_left ? le : ge)) {
    ++distance;
  } else if (direction != (rises == counter_is_left ? lt : gt) &&
             !(direction == ne && distance >= 0 && distance % pace == 0)) {
    return {};
  }
  const int64_t steps = std::max<int64_t>(ceil_div(distance, pace), 0);
  if (!progression_within(dtype, steps + 1, counter->first, counter->stride)) return {};
  return steps;
}

/// Finds the slices and updates of a counted loop that visit every row of an array once.
class CountedLoop {
 public:
  CountedLoop(const While& loop, const Node& node, int64_t steps)
      : loop_(loop), node_(node), body_(*loop.body), steps_(steps), known_(body_), uses_(body_, 0) {
    for (int input = 0; const Value parameter : body_.parameters()) {
      inputs_[parameter] = input;
      if (const auto counter = as_counter(loop, node, input++)) {
        known_[parameter] =
            progression_within(parameter.dtype(), steps + 1, counter->first, counter->stride);
      }
    }
    propagate(body_, steps, known_);
    for (const Node& user : body_.nodes()) {
      for (const Value operand : user.operands) ++uses_[operand];
    }
    for (const Value result : body_.results()) ++uses_[result];

    // The first array to be visited settles the direction. Outputs gain most, so they go first.
    for (int state = 0; state < std::ssize(node.types); ++state) {
      (is_stacked(state) ? stacks_ : carries_).push_back(state);
    }
    for (const Node& slice : body_.nodes()) {
      if (is_scanned(slice)) reads_.push_back(&slice);
    }
  }

  Values emit_scan() const {
    const Values states(node_.operands.begin() + loop_.invariants, node_.operands.end());
    Values operands(node_.operands.begin(), node_.operands.begin() + loop_.invariants);
    append(operands, pick(states, carries_));
    Types parameters = types_of(operands);
    for (const Node* read : reads_) {
      operands.push_back(node_.operands[inputs_.at(read->operands[0])]);
      parameters.push_back(step_type(operands.back().type()));
    }
    const Scan scan{build(parameters, [&](const Values& x) { return emit_step(x); }), steps_,
                    loop_.invariants, static_cast<int>(carries_.size()), reverse_.value_or(false)};
    Values results = pick(emit_all(scan, operands), inverse_permutation(joined(carries_, stacks_)));
    for (const int state : carries_) {
      if (const auto counter = known_[body_.parameters()[loop_.invariants + state]]) {
        results[state] = constant(Literal::integer(results[state].dtype(), counter->at(steps_)));
      }
    }
    return results;
  }

 private:
  /// Whether a block of this shape at this index is each row of `array` in turn.
  bool visits_rows(Value array, const Extents& block, Value index) {
    if (array.shape()[0] != steps_ || block[0] != 1) return false;
    const bool is_reverse = known_[index] == Progression{steps_ - 1, -1};
    if (!is_reverse && known_[index] != Progression{0, 1}) return false;
    if (!reverse_) reverse_ = is_reverse;
    return *reverse_ == is_reverse;
  }

  bool is_stacked(int state) {
    const Value array = body_.parameters()[loop_.invariants + state];
    const Value updated = body_.results()[state];
    if (made_by<DynamicUpdateSlice>(updated) == nullptr || array.rank() == 0) return false;
    const Values& operands = updated.node->operands;
    return operands[0] == array && uses_[array] == 1 && uses_[updated] == 1 &&
           step_type(operands[1].type()) == step_type(array.type()) &&
           visits_rows(array, operands[1].shape(), operands[2]);
  }

  bool is_scanned(const Node& slice) {
    if (!slice.op.is<DynamicSlice>() || slice.types[0].rank() == 0) return false;
    const auto input = inputs_.find(slice.operands[0]);
    return input != inputs_.end() && input->second < loop_.invariants &&
           visits_rows(slice.operands[0], slice.types[0].shape, slice.operands[1]);
  }

  Values emit_step(const Values& parameters) const {
    ValueMap<Value> copies(body_);
    auto next = parameters.begin();
    for (int input = 0; input < loop_.invariants; ++input) {
      copies[body_.parameters()[input]] = *next++;
    }
    for (const int state : carries_) copies[body_.parameters()[loop_.invariants + state]] = *next++;
    for (const Node* read : reads_) copies[read->result()] = *next++;
    for (const Node& node : body_.nodes()) {
      const auto site = CallSite::replace(node.location);
      if (!node.op.is<Parameter>()) copies.set(node.results(), emit_copy(node, copies));
    }
    return copies[pick(body_.results(), joined(carries_, stacks_))];
  }

  /// A scanned slice has its row in `copies` already. A stacked update becomes the row it writes.
  Values emit_copy(const Node& node, const ValueMap<Value>& copies) const {
    Values operands = copies[node.operands];
    if (node.op.is<DynamicUpdateSlice>() && operands[0].node == nullptr) {
      return {reshape(operands[1], step_type(node.types[0]).shape)};
    }
    if (node.op.is<DynamicSlice>() && copies[node.result()].node != nullptr) {
      operands = erased(std::move(operands), 1);
      operands[0] = copies[node.result()];
      const DynamicSlice within_row{step_type(node.types[0]).shape};
      return {insert_axis(emit_all(within_row, operands)[0], 0, 1)};
    }
    if (node.op.is<Compare>() && known_[node.result()]) {
      return {full(node.types[0], static_cast<double>(known_[node.result()]->first))};
    }
    return emit_all(node.op, std::move(operands));
  }

  const While& loop_;
  const Node& node_;
  const Graph& body_;
  int64_t steps_;
  Progressions known_;
  ValueMap<int> uses_;
  std::unordered_map<Value, int> inputs_;
  std::optional<bool> reverse_;
  /// Positions in the loop's state.
  Axes carries_;
  Axes stacks_;
  std::vector<const Node*> reads_;
};

Values counted_while(const While& loop, const Node& node) {
  const std::optional<int64_t> steps = count_steps(loop, node);
  if (!steps) return {};
  if (*steps == 0) return {node.operands.begin() + loop.invariants, node.operands.end()};
  return CountedLoop(loop, node, *steps).emit_scan();
}

/// A few elementwise steps over large arrays, such as the rounds of a hash, fuse once unrolled.
Values unroll_elementwise_loop(const Scan& scan, const Node& node) {
  constexpr int64_t most_steps = 8;
  constexpr int64_t most_nodes = 1000;
  constexpr int64_t fewest_elements = 4096;
  const int64_t steps = scan.length.value_or(most_steps + 1);
  const auto is_large = [](const Type& type) { return type.size().value_or(0) >= fewest_elements; };
  const auto fuses = [&](const Node& inner) {
    if (is_elementwise(inner.op) || inner.op.is<Parameter, Constant, Broadcast>()) return true;
    return inner.op.is<Slice, DynamicSlice, Reshape>() && !is_large(inner.operands[0].type());
  };
  const bool only_carries = std::ssize(node.operands) == scan.invariants + scan.carries &&
                            std::ssize(node.types) == scan.carries;
  if (!only_carries || steps > most_steps || steps * std::ssize(scan.body->nodes()) > most_nodes ||
      std::ranges::none_of(node.types, is_large) ||
      !std::ranges::all_of(scan.body->nodes(), fuses)) {
    return {};
  }
  Values arguments = node.operands;
  for (int64_t step = 0; step < steps; ++step) {
    std::ranges::copy(emit_call(*scan.body, arguments), arguments.begin() + scan.invariants);
  }
  return {arguments.begin() + scan.invariants, arguments.end()};
}

}  // namespace

std::vector<Rule> loop_rules() {
  return {{"counted-while", counted_while}, {"unroll-elementwise-loop", unroll_elementwise_loop}};
}

}  // namespace gx::optimize
