#include "ir/print.h"

#include <fmt/format.h>

#include "ir/attributes.h"

namespace gx::ir {
namespace {

std::string type_list(const Values& values) {
  return fmt::to_string(fmt::join(map_each(types_of(values), tensor_type), ", "));
}

/// MLIR leaves out the parentheses around a single result.
std::string signature(const Values& operands, const Values& results) {
  const std::string given = type_list(results);
  return fmt::format("({}) -> {}", type_list(operands),
                     results.size() == 1 ? given : "(" + given + ")");
}

class Printer {
 public:
  std::string function(const Graph& graph) && {
    text_ = fmt::format("\"func.func\"() <{{function_type = {}, sym_name = \"main\"}}> (",
                        signature(graph.parameters(), graph.results()));
    region(graph, "func", "");
    return std::move(text_) + ") : () -> ()\n";
  }

 private:
  using Names = ValueMap<std::string>;

  void region(const Graph& graph, std::string_view dialect, const std::string& indent) {
    Names names(graph);
    const auto declarations = map_each(graph.parameters(), [&](Value parameter) {
      names[parameter] = fmt::format("%arg{}", arguments_++);
      return fmt::format("{}: {}", names[parameter], tensor_type(parameter.type()));
    });
    text_ += "{\n";
    if (!declarations.empty()) {
      text_ += fmt::format("{}^bb0({}):\n", indent, fmt::join(declarations, ", "));
    }
    for (const Node& node : graph.nodes()) {
      if (!node.op.is<Parameter>()) operation(node, names, indent + "  ");
    }
    text_ += fmt::format("{0}  \"{1}.return\"({2}) : ({3}) -> ()\n{0}}}", indent, dialect,
                         fmt::join(names[graph.results()], ", "), type_list(graph.results()));
  }

  void operation(const Node& node, Names& names, const std::string& indent) {
    text_ += indent;
    define_results(node, names);
    text_ += fmt::format("\"{}\"({})", qualified_name(node), fmt::join(names[node.operands], ", "));
    if (const std::string attributes = attributes_of(node); !attributes.empty()) {
      text_ += " <{" + attributes + "}>";
    }
    const std::vector<Region> regions = node.op.regions();
    for (size_t i = 0; i < regions.size(); ++i) {
      text_ += i == 0 ? " (" : ", ";
      region(*regions[i], "stablehlo", indent);
    }
    text_ += fmt::format("{} : {}\n", regions.empty() ? "" : ")",
                         signature(node.operands, node.results()));
  }

  void define_results(const Node& node, Names& names) {
    const size_t count = node.types.size();
    if (count == 0) return;
    const std::string name = fmt::format("%{}", operations_++);
    text_ += count == 1 ? name + " = " : fmt::format("{}:{} = ", name, count);
    for (const Value result : node.results()) {
      names[result] = count == 1 ? name : fmt::format("{}#{}", name, result.index);
    }
  }

  std::string text_;
  int arguments_ = 0;
  int operations_ = 0;
};

}  // namespace

std::string to_text(const Graph& graph) { return Printer().function(graph); }

}  // namespace gx::ir
