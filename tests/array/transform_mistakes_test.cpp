#include <thread>

#include "array/expected.h"
#include "support/errors.h"

namespace gx {
namespace {

using expected::holds;

Array same(const Array& x) { return x; }
Array total(const Array& x) { return sum(x); }
Array plus(const Array& a, const Array& b) { return a + b; }
Array is_small(const Array& x) { return sum(x) < 10; }
Array doubled(const Array& x) { return x + x; }
Arrays longer(const Arrays& xs) { return {xs[0], xs[0]}; }

class TransformMistakes : public testing::Test {
 protected:
  const Array x = array({1.0f, 2.0f});
  const Array m = zeros({3, 2});
};

std::string escaped_from(const std::string& transformation, const std::string& type) {
  return "a " + type + " tracer escaped from " + transformation +
         ": it is valid only on the thread that runs the transformed function, until that returns; "
         "make it a result instead";
}

TEST_F(TransformMistakes, EscapedTracers) {
  Array leak;
  const auto f = [&](const Array& y) { return sum(leak = y); };
  jit(f)(x);
  EXPECT_FAILS(leak + 1, "add: " + escaped_from("jit", "float32[2]"));
  EXPECT_FAILS(leak.to_vector<float>(), "to_vector: " + escaped_from("jit", "float32[2]"));
  EXPECT_FAILS(jit(same)(leak), "jit: " + escaped_from("jit", "float32[2]"));
  EXPECT_FAILS(jit([&] { return leak; })(), "jit: " + escaped_from("jit", "float32[2]"));
  grad(f)(x);
  EXPECT_FAILS(grad(total)(leak), "grad: " + escaped_from("grad", "float32[2]"));
  vmap(f)(x);
  EXPECT_FAILS(cond(true, same, same, leak), "cond: " + escaped_from("vmap", "float32[]"));
  EXPECT_FAILS(cond(leak, same, same, x), "cond: " + escaped_from("vmap", "float32[]"));
  EXPECT_FAILS(stop_gradient(leak), "stop_gradient: " + escaped_from("vmap", "float32[]"));
}

TEST_F(TransformMistakes, ATracerOnAnotherThread) {
  jit([](const Array& y) {
    std::thread([&] {
      EXPECT_FAILS(y * y, "multiply: " + escaped_from("jit", "float32[2]"));
    }).join();
    return y;
  }).lower(x);
}

TEST_F(TransformMistakes, DonatedArrays) {
  const std::string donated =
      "the float32[2] array was donated to a jitted function; use that function's result instead";
  const auto consume = jit(plus, donate(0, 1));
  EXPECT_FAILS(consume(x, x), "jit: the same float32[2] array is donated twice in one call");
  EXPECT_FAILS(jit(same, donate(1))(x),
               "jit: argument 1 is to be donated, but the call has 1 arguments");
  const Arrays copies = {x};
  EXPECT_TRUE(holds(consume(x, x + 0), "float32[2]", {2, 4}));
  EXPECT_FAILS(x * 2, "multiply: " + donated);
  EXPECT_FAILS(copies[0].to_vector<float>(), "to_vector: " + donated);
  EXPECT_FAILS(jit(same)(x), "jit: " + donated);
  EXPECT_FAILS(grad(total)(x), "grad: " + donated);
  EXPECT_FAILS(vmap(same)(x), "vmap: " + donated);
}

TEST_F(TransformMistakes, AFailedAllocationNamesItsResultAndLosesNoDonatedArgument) {
  EXPECT_TRUE(test::fails_with("arange: cannot compute int64[1125899906842624]: allocate: out of",
                               [] { arange(1LL << 50, int64); }));
  const auto f = jit([](const Array& y) { return broadcast_to(y, {1LL << 44, 2}); }, donate(0));
  EXPECT_TRUE(test::fails_with("jit: cannot compute float32[17592186044416,2]: allocate: out of",
                               [&] { f(x); }));
  EXPECT_TRUE(holds(x, "float32[2]", {1, 2}));
}

TEST_F(TransformMistakes, ReadingATracer) {
  const std::string advice =
      " traces the function; branch with gx::where or gx::cond, or return the array and read it "
      "outside";
  EXPECT_FAILS(jit([](const Array& y) { return y * y[0].item<float>(); })(x),
               "item: the elements of this float32[] array are not known while jit" + advice);
  EXPECT_FAILS(vmap(grad([](const Array& y) { return y > 0 ? y : -y; }))(x),
               "bool: the elements of this bool[] array are not known while vmap" + advice);
}

TEST_F(TransformMistakes, AMistakeInsideNamesItsOwnLineAndLeavesNoTraceBehind) {
  const auto f = [&](const Array& y) {
    EXPECT_FAILS(x + zeros({3}), "add: cannot broadcast float32[2] and float32[3] together");
    return matmul(y, y);
  };
  EXPECT_THROW(jit(vmap(grad(f)))(x), Error);
  EXPECT_TRUE(holds(x + 1, "float32[2]", {2, 3}));
}

TEST_F(TransformMistakes, Derivatives) {
  EXPECT_FAILS(grad(same)(x), "grad: the function must return a real scalar, not float32[2]");
  EXPECT_FAILS(jit(grad(total))(arange(2)),
               "grad: the argument to differentiate must hold floats or complex numbers, not "
               "int32[2]");
  EXPECT_FAILS(jvp(same, x, m), "jvp: a tangent must be float32[2], not float32[3,2]");
  EXPECT_FAILS(vjp(same, x).second(m), "vjp: a cotangent must be float32[2], not float32[3,2]");
  EXPECT_FAILS(jacfwd(same)(arange(2)), "jacfwd: the argument must hold real floats, not int32[2]");
  EXPECT_FAILS(jacrev(is_small)(x), "jacrev: the result must hold real floats, not bool[]");
}

TEST_F(TransformMistakes, WhatCannotBeDifferentiated) {
  EXPECT_FAILS(grad([](const Array& y) { return sum(while_loop(is_small, doubled, y)); })(x),
               "while_loop: reverse-mode differentiation needs a fixed number of steps; use scan, "
               "fori_loop with constant bounds, or forward mode");
  const auto f = custom_vjp(same, [](const Array& y) { return std::pair(y, y); }, plus);
  const std::string refusal =
      "jvp: a custom_vjp function has no forward-mode derivative; use grad, vjp or jacrev, or give "
      "it a custom_jvp instead";
  EXPECT_FAILS(jvp(f, x, x), refusal);
  EXPECT_FAILS(jvp(jit(f), x, x), refusal);
}

TEST_F(TransformMistakes, WrongRules) {
  const auto summed = [](const Array& y, const Array& dy) { return std::pair(y, sum(dy)); };
  EXPECT_FAILS(jvp(custom_jvp(same, summed), x, x),
               "custom_jvp: the rule's tangent must be float32[2], not float32[]");
  const auto save = [](const Array& y) { return std::pair(y, y); };
  const auto both = [](const Array& y, const Array& g) { return std::pair(y, g); };
  EXPECT_FAILS(vjp(custom_vjp(same, save, both), x),
               "custom_vjp: the rule must give 1 arrays as the arguments' cotangent, not 2");
  const auto curved = [](const Array& y, const Array& dy) { return std::pair(y, sin(dy)); };
  EXPECT_THROW(vjp(custom_jvp(same, curved), x).second(x), Error);
}

TEST_F(TransformMistakes, Vmap) {
  EXPECT_FAILS(vmap(plus)(x, m),
               "vmap: the mapped axes differ in size: axis 0 of float32[2] and axis 0 of "
               "float32[3,2]");
  EXPECT_FAILS(vmap(same, in_axes(1))(x),
               "vmap: in_axes names axis 1, which is out of range for float32[2]");
  EXPECT_FAILS(vmap(plus, in_axes(0, 0, 0))(x, x), "vmap: in_axes has 3 entries, but needs 1 or 2");
  EXPECT_FAILS(vmap(same, in_axes(unmapped))(x), "vmap: no array among the arguments is mapped");
  EXPECT_FAILS(vmap(same, out_axes(unmapped))(x),
               "vmap: out_axes leaves a float32[] result unmapped, but it varies over the batch");
}

TEST_F(TransformMistakes, ControlFlow) {
  EXPECT_FAILS(cond(x, same, same, x), "cond: the predicate must be a scalar, not float32[2]");
  EXPECT_FAILS(cond(true, same, total, x),
               "cond: result 0 is float32[] in one branch and float32[2] in another");
  EXPECT_FAILS(switch_(0.5, std::make_tuple(same), x),
               "switch: the index must be an integer, not float32[]");
  EXPECT_FAILS(while_loop(total, same, x),
               "while_loop: the condition must give a bool scalar, not float32[]");
  EXPECT_FAILS(while_loop(is_small, total, x),
               "while_loop: the body changes array 0 of the state from float32[2] to float32[]");
  EXPECT_FAILS(fori_loop(0, 2.5, plus, x),
               "fori_loop: the upper bound must be an integer, not float32[]");
  EXPECT_FAILS(scan(plus, x, sum(x)), "scan: cannot scan over the scalar float32[]");
  EXPECT_FAILS(scan(same, x, -1), "scan: the number of steps, -1, is negative");
  EXPECT_FAILS(scan(longer, Arrays{x}, 2),
               "scan: the state before and after the body differ in a container's size or keys, or "
               "in a leaf that is not an array");
}

TEST_F(TransformMistakes, AStageThatDoesNotExist) {
  EXPECT_FAILS(jit(same).lower(x).text("hlo"),
               "text: 'hlo' is no stage; choose graph, fused, kernel, vector or llvm");
}

}  // namespace
}  // namespace gx
