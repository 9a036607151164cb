#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/memo.h"
#include "ir/op.h"
#include "ir/value.h"

namespace gx::ir {

struct Node {
  Op op;
  Values operands;
  Types types;
  /// The user's line that made it.
  Location location;
  /// Its position in its graph.
  int id = 0;

  Value result(int index = 0) const { return {this, index}; }
  Values results() const;
};

/// A function in SSA form. Every node comes after its operands.
class Graph {
 public:
  const std::deque<Node>& nodes() const { return nodes_; }
  const Values& parameters() const { return parameters_; }
  const Values& results() const { return results_; }
  /// What has been derived from the graph, such as its derivatives and its compiled code.
  Memo& memo() const { return memo_; }

 private:
  friend class Builder;
  std::deque<Node> nodes_;
  Values parameters_;
  Values results_;
  mutable Memo memo_;
};

Types types_of(std::span<const Value> values);

/// Makes a graph. Builders form a stack per thread, and `emit` appends to the innermost one.
class Builder {
 public:
  Builder();
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  static Builder& current();

  /// Adds a parameter after those so far. It may be called at any time.
  Value parameter(Type type);
  Values parameters(std::span<const Type> types);
  /// Appends an op whose operands belong to this graph, after checking them by its shape rule.
  const Node& append(Op op, Values operands);
  const Graph& graph() const { return *graph_; }
  /// Ends the graph and leaves the stack, of which this must be the top.
  Region finish(Values results);

 private:
  std::shared_ptr<Graph> graph_;
  Builder* outer_;
};

inline Values emit_all(Op op, Values operands) {
  return Builder::current().append(std::move(op), std::move(operands)).results();
}

template <std::same_as<Value>... Operands>
Value emit(Op op, Operands... operands) {
  return Builder::current().append(std::move(op), {operands...}).result();
}

/// The graph of `body`, applied to parameters of these types.
Region build(std::span<const Type> parameters, const std::function<Values(const Values&)>& body);

/// A table with an entry for each value of one graph.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph, const T& initial = T()) {
    size_t count = 0;
    for (const Node& node : graph.nodes()) {
      first_.push_back(count);
      count += node.types.size();
    }
    entries_.assign(count, Entry{initial});
  }

  T& operator[](Value value) { return entries_[first_[value.node->id] + value.index].item; }
  const T& operator[](Value value) const {
    return entries_[first_[value.node->id] + value.index].item;
  }
  std::vector<T> operator[](const Values& values) const {
    return map_each(values, [&](Value value) { return (*this)[value]; });
  }
  void set(const Values& values, const std::vector<T>& items) {
    expect(values.size() == items.size(), "one item per value");
    for (size_t i = 0; i < values.size(); ++i) (*this)[values[i]] = items[i];
  }

 private:
  struct Entry {  // Keeps std::vector<bool> and its proxies away.
    T item;
  };
  std::vector<size_t> first_;
  std::vector<Entry> entries_;
};

/// Walks a graph over any kind of value. `apply(node, operands)` gives the results of each node
/// other than a parameter, and runs with that node's source line as the call site.
template <class T, class Apply>
std::vector<T> interpret(const Graph& graph, const std::vector<T>& arguments, Apply&& apply) {
  ValueMap<std::optional<T>> table(graph);
  const auto write = [&](const Values& values, const std::vector<T>& items) {
    table.set(values, {items.begin(), items.end()});
  };
  const auto read = [&](const Values& values) {
    return map_each(values, [&](Value value) { return *table[value]; });
  };
  write(graph.parameters(), arguments);
  for (const Node& node : graph.nodes()) {
    if (node.op.is<Parameter>()) continue;
    const auto site = CallSite::replace(node.location);
    write(node.results(), apply(node, read(node.operands)));
  }
  return read(graph.results());
}

/// Emits a copy of the graph's ops, applied to `arguments`.
Values emit_inline(const Graph& graph, const Values& arguments);

}  // namespace gx::ir
