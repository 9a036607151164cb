#include <gtest/gtest.h>

#include "ir/examples.h"

namespace gx::ir {
namespace {

Type f32(Extents shape) { return {float32, std::move(shape)}; }
Type i32(Extents shape) { return {int32, std::move(shape)}; }

struct Mistake {
  Op op;
  Types operands;
  std::string_view message;
};

std::string error_of(const Op& op, const Types& operands) {
  try {
    op.infer(operands);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void expect_refused(const std::vector<Mistake>& mistakes) {
  for (const auto& [op, operands, message] : mistakes) {
    const std::string error = error_of(op, operands);
    EXPECT_TRUE(error.starts_with(op.name()) && error.find(message) != std::string::npos)
        << "wanted \"" << message << "\" from " << op.name() << ", got: " << error;
  }
}

TEST(Infer, RefusesWrongElementwiseOps) {
  const Binary add{BinaryKind::add};
  const Extent n = Extent::symbol(0);
  expect_refused({
      {Iota{f32({2}), 1}, {}, "float32[2] has no axis 1"},
      {Iota{f32({-1})}, {}, "negative extent"},
      {Unary{UnaryKind::exp}, {i32({2})}, "takes float or complex elements, not int32[2]"},
      {add, {f32({2})}, "takes 2 operands, not [float32[2]]"},
      {add, {f32({2}), f32({3})}, "float32[2] and float32[3] have different shapes"},
      {add, {f32({n}), f32({n + 1})}, "different shapes"},
      {add, {f32({2}), i32({2})}, "different element types"},
      {Binary{BinaryKind::complex}, {{float16}, {float16}}, "float32 or float64"},
      {Compare{Comparison::eq}, {f32({2}), f32({2, 1})}, "different shapes"},
      {Select{}, {i32({}), f32({}), f32({})}, "must be bool"},
      {Select{}, {{bool_}, f32({2}), f32({2})}, "different shapes"},
      {Convert{complex128}, {{int8, {int64_t{1} << 60}}}, "overflows"},
      {Bitcast{float64}, {f32({3})}, "last axis of 2"},
      {Bitcast{bool_}, {{uint8}}, "cannot reread"},
      {Threefry{}, Types(4, i32({})), "four uint32 arrays"},
  });
}

TEST(Infer, RefusesWrongMovement) {
  const Type x = f32({2, 3});
  const int64_t huge = int64_t{1} << 40;
  expect_refused({
      {Broadcast{{2, 4}, {0, 1}}, {x}, "cannot broadcast float32[2,3] to float32[2,4]"},
      {Broadcast{{2, 3}, {0}}, {x}, "one result axis per axis"},
      {Broadcast{{2, 3}, {0, 2}}, {x}, "out of range"},
      {Broadcast{{huge, huge}, {}}, {f32({})}, "overflows"},
      {Reshape{{5}}, {x}, "different sizes"},
      {Reshape{{-2, -3}}, {x}, "negative extent"},
      {Transpose{{0, 0}}, {x}, "repeat axis 0"},
      {Transpose{{0}}, {x}, "does not permute"},
      {Reverse{{-1}}, {x}, "out of range"},
      {Slice{{{0, 2}}}, {x}, "one range per axis"},
      {Slice{{{0, 2}, {1, 4}}}, {x}, "1:4:1 does not fit axis 1"},
      {Slice{{{0, 2, 0}, {0, 3}}}, {x}, "0:2:0 does not fit"},
      {Pad{{{}, {}}}, {x, i32({})}, "float32 scalar"},
      {Pad{{{-2, -1}, {}}}, {x, f32({})}, "crop more"},
      {Pad{{{0, 0, -1}, {}}}, {x, f32({})}, "is negative"},
      {Concatenate{0}, {x, f32({2, 2})}, "may differ only along axis 0"},
      {Concatenate{0}, {}, "at least one array"},
      {Windows{0, 0}, {x}, "must be positive"},
  });
}

TEST(Infer, RefusesWrongIndexing) {
  const Type x = f32({2, 3});
  const IndexMap rows{.window_axes = {1}, .collapsed_axes = {0}, .indexed_axes = {0}};
  const IndexMap in_step{.collapsed_axes = {0},
                         .indexed_axes = {0},
                         .operand_batch_axes = {1},
                         .index_batch_axes = {0}};
  const Scatter set{rows, overwrite(float32)};
  expect_refused({
      {DynamicSlice{{1, 4}}, {x, i32({}), i32({})}, "[1, 4] does not fit"},
      {DynamicSlice{{1, 1}}, {x, i32({})}, "one integer scalar per axis"},
      {DynamicUpdateSlice{}, {x, f32({1}), i32({}), i32({})}, "does not fit"},
      {Gather{rows, {1, 3}}, {x, f32({4, 1})}, "must be integers"},
      {Gather{rows, {1, 3}}, {x, i32({4, 2})}, "last axis of 1"},
      {Gather{rows, {2, 3}}, {x, i32({4, 1})}, "must be 1 along axis 0"},
      {Gather{rows, {1, 4}}, {x, i32({4, 1})}, "does not fit"},
      {Gather{rows, {1, 3}}, {x, i32({1})}, "window axes"},
      {Gather{rows, {1, 3}}, {f32({0, 3}), i32({4, 1})}, "empty axis 0"},
      {Gather{in_step, {1, 1}}, {x, i32({4, 1})}, "do not match"},
      {set, {x, i32({4, 1}), f32({5, 3})}, "must have shape [4, 3]"},
      {set, {x, i32({4, 1}), f32({4, 4})}, "does not fit"},
      {set, {x, i32({4, 1})}, "as many updates"},
      {Scatter{rows, overwrite(int32)}, {x, i32({4, 1}), f32({4, 3})}, "the combiner takes"},
  });
}

TEST(Infer, RefusesWrongReductionsAndContractions) {
  const Type x = f32({2, 3});
  const Region sum = combiner(BinaryKind::add, float32);
  const Region on_arrays = build(Types(2, f32({})), [](const Values& v) {
    return Values{ir::sum(insert_axis(v[0], 0, 2), {0})};
  });
  expect_refused({
      {Reduce{{1, 0}, sum}, {x, f32({})}, "must increase"},
      {Reduce{{0}, sum}, {x, f32({1})}, "float32 scalar"},
      {Reduce{{0}, on_arrays}, {x, f32({})}, "only elementwise ops"},
      {Cumulative{2, false, sum}, {x}, "no axis 2"},
      {Cumulative{0}, {x}, "combiner is missing"},
      {Sort{0, sum}, {x}, "must return [bool[]]"},
      {Dot{{}, {}, {1}, {0}}, {x, x}, "contracting axes [1] of float32[2,3] do not match"},
      {Dot{{0}, {0}, {0}, {0}}, {x, x}, "repeat axis 0"},
      {Dot{.dtype = float16}, {x, x}, "result type float16"},
      {Convolution{{{}}}, {x, x}, "must have rank 4"},
      {Convolution{}, {f32({1, 2, 3}), f32({3, 1, 1})}, "does not match the kernel"},
      {Convolution{{{.stride = 0}}}, Types(2, f32({1, 1, 1, 1})), "must be positive"},
  });
}

TEST(Infer, RefusesWrongControlFlow) {
  const Types pair(2, f32({}));
  const Region sum = combiner(BinaryKind::add, float32);
  const Region less = by_first({float32});
  expect_refused({
      {While{sum, sum, 1}, pair, "the condition must return [bool[]]"},
      {While{less, sum, 0}, pair, "the body must return"},
      {While{less, sum, 3}, pair, "3 invariants"},
      {Scan{sum, 3, 0, 1}, {f32({}), f32({2})}, "first axis of 3 steps"},
      {Scan{less, 2, 0, 1}, {f32({}), f32({2})}, "must return the carries"},
      {Case{{sum}}, pair, "int32 scalar"},
      {Case{{sum, less}},
       {i32({}), f32({}), f32({})},
       "one branch returns [float32[]] and another"},
      {Call{sum}, {f32({})}, "the body takes"},
  });
}

TEST(Infer, NamesTheCallersLine) {
  const Location here = Location::current();
  const CallSite site(here);
  const std::string error = error_of(Reshape{{5}}, {f32({2})});
  EXPECT_TRUE(error.ends_with(fmt::format("infer_test.cpp:{})", here.line()))) << error;
}

}  // namespace
}  // namespace gx::ir
