// Convolutions and their gradients, on whole numbers, whose sums are exact in any order.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "driver/compiled.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/print.h"
#include "optimize/optimize.h"
#include "support/literals.h"
#include "support/random_program.h"

namespace gx {
namespace {

using ir::Convolution;
using ir::Value;
using ir::Values;
using test::Compiled;

struct Layer {
  Convolution op;
  Type input, kernel;
};

/// The result, and the gradients with respect to the input and the kernel.
ir::Region with_gradients(const Layer& layer) {
  const Type result = layer.op.infer(layer.input, layer.kernel);
  return ir::build(Types{layer.input, layer.kernel, result}, [&](const Values& x) {
    return Values{emit(layer.op, x[0], x[1]),
                  *layer.op.transpose(x[2], {layer.input}, {layer.kernel, x[1]})[0],
                  *layer.op.transpose(x[2], {layer.input, x[0]}, {layer.kernel})[1]};
  });
}

void expect_exact(const ir::Region& graph, const ir::Literals& arguments, const Compiled& way) {
  // A sum may leave out its initial zero, and so be -0.
  EXPECT_TRUE(
      test::near(way(graph, arguments), ir::evaluate(*graph, arguments), {.absolute = DBL_MIN}))
      << ir::to_text(*graph) << way.hardware.text();
}

Layer random_layer(std::mt19937_64& engine, DType dtype) {
  const auto among = [&](std::vector<int64_t> choices) {
    return choices[engine() % choices.size()];
  };
  const int64_t axes = among({1, 2, 2, 3});
  Layer layer{{.dtype = dtype}, {dtype, {among({1, 3})}}, {dtype, {}}};
  for (int axis = 0; axis < axes; ++axis) {
    layer.op.axes.push_back({{among({-1, 0, 1, 2}), among({0, 1, 3}), among({0, 0, 0, 1, 2})},
                             among({1, 1, 2, 3}),
                             among({1, 1, 1, 2})});
    layer.input.shape.emplace_back(8 + among({0, 1, 3, axes == 1 ? 30 : 0}));
    layer.kernel.shape.emplace_back(among({1, 2, 3, 4}));
  }
  const bool depthwise = engine() % 4 == 0;
  const int64_t groups = depthwise ? among({1, 19}) : among({1, 1, 3});
  const int64_t in = depthwise ? 1 : among({1, 3, 6});
  append(layer.input.shape, Extents{groups, in});
  append(layer.kernel.shape, Extents{in, groups, depthwise ? 1 : among({1, 5, 18})});
  return layer;
}

/// Runs `check` on layers that are quick to evaluate.
void for_random_layers(int count, const std::vector<DType>& dtypes,
                       const std::function<void(const Layer&, std::mt19937_64&)>& check) {
  std::mt19937_64 engine(test::first_seed());
  for (int done = 0; done < test::program_count(count);) {
    const Layer layer = random_layer(engine, dtypes[done % dtypes.size()]);
    const Type result = layer.op.infer(layer.input, layer.kernel);
    const int64_t larger = std::max(layer.input.size().value(), result.size().value());
    if (larger * layer.kernel.size().value() > 400'000) continue;
    check(layer, engine);
    ++done;
  }
}

TEST(Convolutions, AreExactWithRandomWindows) {
  const std::vector<Compiled> ways = {{}, {test::cramped()}, {test::avx2()}};
  for_random_layers(24, {float32, bfloat16, float64, int32}, [&](const Layer& layer, auto& engine) {
    const ir::Region graph = with_gradients(layer);
    expect_exact(graph, test::whole_numbers(*graph), ways[engine() % ways.size()]);
  });
}

TEST(Convolutions, KeepTheProductsOfInfinitiesAndRandomZeros) {
  for_random_layers(16, {float32}, [&](const Layer& layer, auto& engine) {
    const ir::Region graph = with_gradients(layer);
    ir::Literals arguments = test::whole_numbers(*graph);
    const ir::Literal& spoiled = arguments[engine() % arguments.size()];
    reinterpret_cast<float*>(spoiled.data())[engine() % spoiled.type().size().value()] = INFINITY;
    expect_exact(graph, arguments, {});
  });
}

TEST(Convolutions, TakeSeveralPassesAndShareADeepGradient) {
  for (const DType dtype : {float32, bfloat16}) {
    const ir::Region deep =
        with_gradients({{{{{1, 1}}}, float32}, {dtype, {1, 9, 1, 400}}, {dtype, {3, 400, 1, 20}}});
    expect_exact(deep, test::whole_numbers(*deep), {});
  }
  const ir::Region wide =
      with_gradients({{{{{1, 1}}}, float32}, {float32, {2, 1001, 1, 5}}, {float32, {3, 5, 1, 17}}});
  expect_exact(wide, test::whole_numbers(*wide), {test::cramped()});
}

TEST(Convolutions, CutAnImageIntoPatches) {
  for (const DType dtype : {float32, bfloat16}) {
    const Convolution op{{{{1, 0}, 5}, {{0, 0, 1}, 4}}, float32};
    const ir::Region graph =
        with_gradients({op, {dtype, {2, 16, 9, 1, 3}}, {dtype, {5, 4, 3, 1, 18}}});
    expect_exact(graph, test::whole_numbers(*graph), {});
  }
}

TEST(Convolutions, SpreadALoneElement) {
  for (const ir::Padding& padding : {ir::Padding{3, 3}, ir::Padding{1, 5}, ir::Padding{6, 2}}) {
    const ir::Region graph = with_gradients(
        {{{{padding}, {{2, 2}}}}, {float32, {3, 1, 1, 1, 5}}, {float32, {4, 3, 5, 1, 7}}});
    const ir::Literals arguments = test::whole_numbers(*graph);
    reinterpret_cast<float*>(arguments[1].data())[40] = INFINITY;
    expect_exact(graph, arguments, {});
  }
}

TEST(Convolutions, DoNotMultiplyTheZerosOfADilatedInput) {
  const Convolution op{{{{2, 1, 1}}}};
  const ir::Region graph = ir::build(Types{{float32, {2, 10, 1, 8}}, {float32, {3, 8, 1, 9}}},
                                     [&](const Values& x) { return Values{emit(op, x[0], x[1])}; });
  const ir::Region optimized = optimize::optimize(graph);
  int64_t products = 0;
  for (const ir::Node& node : optimized->nodes()) {
    if (node.op.is<ir::Dot>()) products += node.operands[0].type().size().value() * 9;
  }
  EXPECT_EQ(products, 2 * 10 * 3 * 8 * 9);
}

/// Two layers in NCHW, with a norm, a pooling and more between them.
TEST(Convolutions, KeepTheirFeaturesLastBetweenLayers) {
  const auto layer = [](Value x, Value kernel) {
    const Value sums =
        emit(Convolution{{{{1, 1}}}}, insert_axis(transpose(x, {0, 2, 1}), 2, 1), kernel);
    return transpose(reshape(sums, ir::erased(sums.shape(), 2)), {0, 2, 1});
  };
  const Types types = {{float32, {2, 3, 14}}, {float32, {3, 3, 1, 5}}, {float32, {3, 10, 1, 7}}};
  const ir::Region graph = ir::build(types, [&](const Values& x) {
    Value y = layer(x[0], x[1]);
    const Value squares = sum(y * y, {0, 2});
    y = y - broadcast(sum(y, {0, 2}), y.shape(), {1});
    y = reduce(ir::BinaryKind::maximum, emit(ir::Windows{2, 3, 2}, pad_axis(y, 2, {1, 0})), {3});
    y = reshape(insert_axis(slice_axis(y, 2, {1, 7}), 3, 2), {2, 5, 12});
    y = layer(ir::concatenate({y, emit(ir::Reverse{{2}}, y)}, 1), x[2]);
    return Values{squares, sum(y, {1})};
  });
  expect_exact(graph, test::whole_numbers(*graph), {});
  const auto transposes = [](const ir::Node& node) { return node.op.is<ir::Transpose>(); };
  EXPECT_EQ(std::ranges::count_if(optimize::optimize(graph)->nodes(), transposes), 1);
}

}  // namespace
}  // namespace gx
