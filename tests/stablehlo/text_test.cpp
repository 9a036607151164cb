#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/attributes.h"
#include "ir/print.h"
#include "stablehlo/limits.h"
#include "stablehlo/read.h"
#include "support/errors.h"
#include "support/random_program.h"

namespace gx::stablehlo {
namespace {

using test::fails_with;
using testing::ElementsAre;

/// A function of `%x`, whose body starts on line 2.
std::string function_with(std::string_view body) {
  return fmt::format("func.func @main(%x: tensor<2xf32>) {{\n{}\nreturn }}", body);
}

Operation first_op(std::string_view body) {
  return read_text(function_with(body)).functions[0].body.operations[0];
}

Attribute attribute(std::string_view text) {
  return first_op(fmt::format("a.b {{value = {}}}", text)).attributes.at("value");
}

std::string repeated(std::string_view part, int count) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

TEST(Text, FollowsLocationsToTheUsersLine) {
  const auto origin = [](std::string_view location) {
    const std::string text = fmt::format(R"(func.func @main() {{ return loc({}) }}
      #inner = loc("f"("model.py":12:4 to :9))
      #stack = loc(callsite(#inner at "train.py":80:1))
      #cycle = loc("again"(#cycle)))",
                                         location);
    return read(text, "f.mlir").functions[0].body.operations[0].origin.text();
  };
  EXPECT_EQ(origin(R"("jit(f)/add"(#stack))"), "model.py:12");
  EXPECT_EQ(origin(R"(fused<"why">["a.py":3:1, #stack])"), "a.py:3");
  for (const char* nowhere : {"unknown", R"("name")", "#missing", "#cycle", "fused[]"}) {
    EXPECT_EQ(origin(nowhere), "") << nowhere;
  }
}

TEST(Text, GivesFunctionsWithTheirAttributesAndValues) {
  const Module module = read(
      "\xEF\xBB\xBF"
      R"(
    #loc = loc("model.py":3:1)
    module @jit_f attributes {mhlo.num_replicas = 1 : i32} {
      sdy.mesh @mesh = <["a"=1]>
      func.func private @"odd name"(%a: tuple<tensor<?x2xui8>, !stablehlo.token> {donor} loc(#loc))
          -> (tensor<i1> {info = "\22r\22\n"}) {
        %p:2, %q = "a.b"(%a) : (tuple<tensor<?x2xui8>, !stablehlo.token>)
            -> (tensor<f32>, tensor<i1>, tensor<0xcomplex<f64>>)  // A comment.
        return %p#1 : tensor<i1>
      }
    })",
      "f.mlir");
  EXPECT_EQ(module.name, "jit_f");
  EXPECT_EQ(module.attributes.at("mhlo.num_replicas").integer(), 1);
  const Function& function = *module.find("odd name");
  EXPECT_FALSE(function.is_public);
  EXPECT_TRUE(function.argument_attributes[0].at("donor").boolean());
  EXPECT_EQ(function.result_attributes[0].at("info").string(), "\"r\"\n");
  EXPECT_THAT(map_each(function.value_types, &ValueType::text),
              ElementsAre("tuple<tensor<?x2xui8>, !stablehlo.token>", "tensor<f32>", "tensor<i1>",
                          "tensor<0xcomplex<f64>>"));
  EXPECT_EQ(function.body.operations[0].origin.text(), "f.mlir:7");
  EXPECT_THAT(function.body.operations[1].operands, ElementsAre(2));
}

TEST(Text, ReadsEverySpellingOfElements) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"dense<[[1, -128], [255, 0x7F]]> : tensor<2x2xi8>", "[[1, -128], [-1, 127]]"},
      {"dense<18446744073709551615> : tensor<2xui64>",
       "[18446744073709551615, 18446744073709551615]"},
      {"dense<[-8, 7]> : tensor<2xi4>", "[-8, 7]"},
      {"dense<[1.5e+01, -2.5E-1, 0xFF80]> : tensor<3xbf16>", "[15.0, -0.25, 0xFF80]"},
      {"dense<(1.0, -2.0)> : tensor<complex<f32>>", "(1.0,-2.0)"},
      {"dense<\"0x0000803F000000C0\"> : tensor<2xf32>", "[1.0, -2.0]"},
      {"dense<\"0x05\"> : tensor<3xi1>", "[true, false, true]"},
      {"dense<\"0x010001\"> : tensor<3xi1>", "[true, false, true]"},
      {"dense<> : tensor<0xf32>", "[]"},
      {"array<i1: false, true>", "[false, true]"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(ir::to_text(attribute(text).elements().expand()), expected) << text;
  }
  EXPECT_TRUE(attribute("dense<0.0> : tensor<1000000000000xf32>").elements().is_splat());
}

TEST(Text, BothFormsOfAnOpGiveTheSpecificationsAttributes) {
  for (
      const std::string_view text : {
          R"(stablehlo.convolution(%x, %x) dim_numbers = [b, 1, 0, f]x[o, i, 0, 1]->[b, f, 0, 1],
              window = {pad = [[1, 2], [3, -4]]} : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>)",
          R"("stablehlo.convolution"(%x, %x) <{padding = dense<[[1, 2], [3, -4]]> : tensor<2x2xi64>,
              dimension_numbers = #stablehlo.conv<[b, 1, 0, f]x[o, i, 0, 1]->[b, f, 0, 1]>}>
              : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>)",
      }) {
    const Attributes attributes = first_op(text).attributes;
    EXPECT_THAT(attributes.at("input_spatial_dimensions").integers(), ElementsAre(2, 1));
    EXPECT_EQ(attributes.at("kernel_input_feature_dimension").integer(), 1);
    EXPECT_THAT(attributes.at("padding").integers(), ElementsAre(1, 2, 3, -4));
  }
  const Attributes format =
      first_op("stablehlo.reduce_precision %x, format = e5m10 : tensor<2xf32>").attributes;
  EXPECT_EQ(format.at("exponent_bits").integer(), 5);
  EXPECT_EQ(format.at("mantissa_bits").integer(), 10);
}

TEST(Text, ReadsPrintedGraphs) {
  int read_back = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const ir::Region graph = test::random_program(seed, {.elements = 16}).graph;
    const std::string text = ir::to_text(*graph);
    if (text.find("__elided__") != std::string::npos) continue;
    const Function main = read_text(text).functions[0];
    EXPECT_EQ(main.body.arguments.size() + main.body.operations.size(), graph->nodes().size() + 1);
    EXPECT_EQ(map_each(main.result_types, &ValueType::text),
              map_each(ir::types_of(graph->results()), ir::tensor_type));
    ++read_back;
  }
  EXPECT_GT(read_back, 50);
}

TEST(Text, NamesTheCauseAndThePlaceOfAMistake) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"%y = a.b %z : tensor<f32>", "%z is not defined (at <program>:2:12)"},
      {"%y = a.b %y : tensor<f32>", "%y is not defined"},
      {"%x = a.b : tensor<f32>", "%x is defined twice"},
      {"a.b %x#1", "%x has no result number 1"},
      {"%y:2 = a.b : tensor<f32>", "2 results are named, but there are 1"},
      {"a.b %x : (tensor<f32>) -> ()", "operand 0 is a tensor<2xf32>, not a tensor<f32>"},
      {"a.b : tensor<2xf33>", "`f33` is not supported"},
      {"a.b : tensor<*xf32>", "unknown rank"},
      {"a.b : tensor<2x!quant.uniform<i8:f32, 1.0>>", "quantized"},
      {"a.b : tensor<4294967296x4294967296xf32>", "more than the limit"},
      {"a.b {v = dense<[1, 2]> : tensor<3xi8>}", "expected 3 items along this axis"},
      {"a.b {v = dense<[1]> : tensor<100000000000xi8>}", "too few elements"},
      {"a.b {v = dense<256> : tensor<i8>}", "256 is out of range for i8"},
      {"a.b {v = dense<1.5> : tensor<i8>}", "`1.5` is not a value of i8"},
      {"a.b {v = dense<\"0x000000\"> : tensor<2xf32>}", "3 bytes cannot be"},
      {"a.b {v = dense_resource<__elided__> : tensor<2xf32>}", "left out of the text"},
      {"\"a.b\"() ({}) : () -> ()", "does not end with a return"},
      {"^other:\n^third:", "several blocks"},
      {"return %x : tensor<2xf32> } func.func @other() {", "does not return the types"},
      {"return } func.func @main() {", "@main is defined twice"},
  };
  for (const auto& [body, cause] : cases) {
    EXPECT_TRUE(fails_with(cause, [&] { read_text(function_with(body)); })) << body;
  }
}

TEST(Text, RefusesEveryTruncation) {
  const std::string text = "module {" + function_with(R"(
    %c = stablehlo.constant {note = "a\0A"} dense<[1.0e+00]> : tensor<1xf32> loc("f":1:2)
    %y = stablehlo.reduce(%x init: %c) applies stablehlo.add across dimensions = [0]
        : (tensor<2xf32>, tensor<1xf32>) -> tensor<f32>)") +
                           "}";
  EXPECT_EQ(read_text(text).functions.size(), 1);
  for (size_t length = 0; length < text.size(); ++length) {
    EXPECT_TRUE(fails_with("(at <program>:", [&] { read_text(text.substr(0, length)); }));
  }
}

TEST(Text, LimitsNesting) {
  const auto lists = [](int depth) { return repeated("[", depth) + repeated("]", depth); };
  EXPECT_TRUE(attribute(lists(max_nesting)).is_list());
  for (const std::string& body :
       {"a.b {v = " + lists(max_nesting + 1) + "}", "a.b : " + repeated("tuple<", 100'000),
        repeated("\"a.b\"() ({", 100'000)}) {
    EXPECT_TRUE(fails_with("limit of 256 levels", [&] { read_text(function_with(body)); }));
  }
}

TEST(Text, LimitsWhatAliasesExpandTo) {
  std::string text = "#a0 = \"" + repeated("x", 4000) + "\"\n";
  for (int i = 0; i < 60; ++i) text += fmt::format("#a{0} = [#a{1}, #a{1}]\n", i + 1, i);
  EXPECT_TRUE(fails_with("expand to more than the limit", [&] { read_text(text); }));
}

}  // namespace
}  // namespace gx::stablehlo
