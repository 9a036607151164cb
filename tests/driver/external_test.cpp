// Calls out of compiled code: their order, their failure, and cancellation.

#include <gtest/gtest.h>

#include <complex>
#include <thread>

#include "driver/compile.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/print.h"
#include "ir/reference.h"
#include "support/errors.h"
#include "support/literals.h"

namespace gx::driver {
namespace {

using namespace ir;
using runtime::Invocation;
using test::fails_with;
using test::literal;
using Log = std::vector<int>;

class ExternalCalls : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    runtime::register_target("log", [](const Invocation& x) {
      const int value = *static_cast<const int*>(x.operands[0]);
      if (value < 0) throw std::runtime_error("negative");
      logged.push_back(value);
    });
    runtime::register_target("rotate", [](const Invocation& x) {
      const auto* from = static_cast<const std::complex<float>*>(x.operands[0]);
      const int64_t size = x.call.operands[0].size().value();
      std::rotate_copy(from, from + x.call.integer("by"), from + size,
                       static_cast<std::complex<float>*>(x.results[0]));
      ++rotations;
    });
    runtime::register_target("announce", [](const Invocation& x) {
      *static_cast<std::atomic<bool>*>(x.context) = true;
    });
  }

  static void log(Value x) { call_target("log", {x}, {}, {}, Effects::ordered); }
  static Value rotate(Value x) {
    return call_target("rotate", {x}, {x.type()}, {{"by", int64_t{1}}})[0];
  }
  static Value number(int value) { return scalar(int32, value); }

  static Literals run(const Region& graph, const Literals& arguments, const Types& results = {},
                      const std::vector<int64_t>& sizes = {}, const runtime::Caller& caller = {}) {
    const auto address = [](const Literal& x) -> void* { return x.data(); };
    Literals outputs = allocate(results);
    compile(graph, {.verify = true})
        ->run(map_each(arguments, address), map_each(outputs, address), sizes, nullptr, caller);
    return outputs;
  }

  /// What a program of one integer logs, which must be the same compiled and evaluated.
  static Log log_of(int argument, const std::function<void(Value)>& body) {
    const Region graph = build(Types{{int32}}, [&](const Values& x) {
      body(x[0]);
      return Values{};
    });
    const Literals arguments = {Literal::integer(int32, argument)};
    logged.clear();
    evaluate(*graph, arguments);
    const Log expected = std::exchange(logged, {});
    run(graph, arguments);
    EXPECT_EQ(logged, expected);
    return logged;
  }

  static Region region(const std::function<Values(Value)>& body) {
    return build(Types{{int32}}, [&](const Values& x) { return body(x[0]); });
  }

  static Region logging(int value) {
    return region([&](Value x) {
      log(number(value));
      return Values{x};
    });
  }

  static inline Log logged;
  static inline int rotations = 0;
};

TEST_F(ExternalCalls, EffectsAreNeitherDroppedNorMergedNorReordered) {
  const auto body = [](Value x) {
    log(x * x + x);
    log(number(1));
    log(number(1));
    emit(Call{logging(7)}, x);
    log(x);
  };
  EXPECT_EQ(log_of(3, body), (Log{12, 1, 1, 7, 3}));
}

TEST_F(ExternalCalls, EffectsStayInLoopsWhoseResultsAreUnused) {
  const auto body = [](Value x) {
    for (const int length : {0, 1, 3}) emit(Scan{logging(length), length, 0, 1}, x);
    const Value steps = emit(Iota{{int32, {3}}, 0});
    const Region step = region([](Value i) {
      log(i);
      emit(Scan{logging(9), 2, 0, 1}, i);
      return Values{};
    });
    emit_all(Scan{.body = step, .length = 3, .reverse = true}, {steps});
  };
  EXPECT_EQ(log_of(0, body), (Log{1, 3, 3, 3, 2, 9, 9, 1, 9, 9, 0, 9, 9}));
}

TEST_F(ExternalCalls, EffectsOfAConditionHappenBeforeEachStepAndAtTheEnd) {
  const auto body = [](Value x) {
    const Region condition = region([](Value i) {
      log(i);
      return Values{compare(Comparison::lt, i, number(2))};
    });
    const Region step = region([](Value i) {
      log(number(50));
      return Values{i + number(1)};
    });
    log(emit(While{condition, step}, x) * number(10));
  };
  EXPECT_EQ(log_of(0, body), (Log{0, 50, 1, 50, 2, 20}));
  EXPECT_EQ(log_of(4, body), (Log{4, 40}));
}

TEST_F(ExternalCalls, OnlyTheChosenBranchHasEffects) {
  const auto body = [](Value x) {
    const Case choice{{logging(10), region([](Value y) { return Values{y}; }), logging(12)}};
    emit(choice, x, x);
    emit(choice, number(2), x);
  };
  EXPECT_EQ(log_of(0, body), (Log{10, 12}));
  EXPECT_EQ(log_of(1, body), (Log{12}));
}

TEST_F(ExternalCalls, PureOnesAreSharedAndSeeComplexArraysOfRunTimeSize) {
  const Region graph = build(Types{{complex64, {Extent::symbol(0)}}}, [](const Values& x) {
    rotate(-x[0]);
    return Values{rotate(x[0]) + rotate(x[0])};
  });
  using Complex = std::complex<float>;
  const Literal x = literal<Complex>({3}, {{1, 2}, {3, 4}, {5, 6}});
  rotations = 0;
  EXPECT_EQ(run(graph, {x}, {x.type()}, {3})[0], literal<Complex>({3}, {{6, 8}, {10, 12}, {2, 4}}));
  EXPECT_EQ(rotations, 1);
  EXPECT_NE(to_text(*graph).find(R"({by = 1 : i64}, call_target_name = "rotate")"),
            std::string::npos);
}

TEST_F(ExternalCalls, AFailureStopsTheProgram) {
  const Region step = region([](Value i) {
    log(i);
    return Values{i - number(1)};
  });
  const Region graph = region([&](Value x) {
    emit(Scan{step, 100, 0, 1}, x);
    log(number(5));
    return Values{};
  });
  logged.clear();
  EXPECT_TRUE(fails_with("log: negative", [&] { run(graph, {Literal::integer(int32, 2)}); }));
  EXPECT_EQ(logged, (Log{2, 1, 0}));
}

TEST_F(ExternalCalls, AnUnknownTargetIsRefusedByName) {
  const Region graph = region([](Value x) { return call_target("absent", {x}, {x.type()}); });
  EXPECT_TRUE(fails_with("absent: no such target", [&] { compile(graph); }));
}

TEST_F(ExternalCalls, CancellationEndsLoops) {
  const Region step = region([](Value i) { return Values{i * i + number(1)}; });
  const Region always = region([](Value i) { return Values{compare(Comparison::ne, i, i + i)}; });
  const Op counted = Scan{step, int64_t{1} << 60, 0, 1};
  const Region one_task = region([&](Value i) { return Values{emit(counted, i)}; });
  const std::function<Value(Value)> loops[] = {
      [&](Value x) { return emit(While{always, step}, x); },
      [&](Value x) { return emit(counted, x); },
      [&](Value x) {
        return sum(emit(Scan{one_task, 4}, insert_axis(x, 0, 4) + emit(Iota{{int32, {4}}})), {0});
      },
  };
  for (const auto& endless : loops) {
    const Region graph = region([&](Value x) {
      call_target("announce", {}, {}, {}, Effects::ordered);
      return Values{endless(x)};
    });
    // Another thread passes the request on, once the program is under way.
    std::atomic<bool> started = false;
    std::atomic<bool> cancelled = false;
    const std::jthread other([&] {
      while (!started) std::this_thread::yield();
      cancelled = true;
    });
    EXPECT_TRUE(fails_with("cancelled", [&] {
      run(graph, {Literal::integer(int32, 1)}, {{int32}}, {}, {&cancelled, &started});
    }));
  }
}

}  // namespace
}  // namespace gx::driver
