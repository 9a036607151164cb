#pragma once

#include <initializer_list>
#include <random>

#include "support/random_facts.h"
#include "support/random_program.h"

namespace gx::test {

/// Fills the graph under construction with random ops.
class Generator {
 public:
  /// For a whole program, which takes a new parameter whenever it wants one.
  Generator(std::mt19937_64& engine, const RandomOptions& options)
      : engine_(engine), options_(options) {}
  /// For a region of `outer`'s graph.
  Generator(const Generator& outer, Samples parameters);

  /// Draws ops until about this many have been kept.
  void run(int steps);

  const RandomOptions& options() const { return options_; }
  bool is_smooth() const { return options_.smooth; }
  bool is_large() const { return options_.elements >= 10'000; }
  int depth() const { return depth_; }
  const Samples& pool() const { return pool_; }
  const ir::Literals& arguments() const { return arguments_; }

  // Dice.
  int between(int64_t low, int64_t high);
  bool chance(double probability);
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Axes permutation(int rank);
  /// `count` of the axes, in order.
  Axes some_axes(int rank, int count);
  DType any_dtype();
  DType integer_dtype();
  DType float_dtype();
  /// One that suits the type.
  Grade any_grade(DType dtype);
  int64_t any_extent();
  Extents any_shape();

  // Operands.
  /// Mostly a recent value, so that chains form.
  Sample any();
  /// Likewise, with at least this rank.
  Sample any_of_rank(int rank);
  /// Likewise, brought to this element type and grade.
  Sample any_as(DType dtype, Grade grade);
  /// An earlier value made to fit, or a fresh one. Asking for an approximate one may give a whole
  /// one.
  Sample make(const Type& type, Grade grade);
  Sample like(const Sample& x, Extents shape) {
    return make({x.dtype(), std::move(shape)}, x.facts.grade);
  }
  /// Integers that are mostly below `extent`, and sometimes wild.
  ir::Value indices(const Type& type, int64_t extent);
  /// A parameter, or else a constant, with these elements.
  ir::Value input(const Type& type, const std::function<ir::Scalar()>& element);

  /// Offers a value to later ops and as a result, if it can be checked.
  void keep(const Sample& sample);

  /// Results that no op may use.
  std::vector<RandomProgram::Checked> dead_ends;

 private:
  Sample fresh(const Type& type, Grade grade);
  double exact_float();
  ir::Scalar exact_integer(DType dtype);
  Sample fit(const Sample& x, const Extents& shape);

  std::mt19937_64& engine_;
  RandomOptions options_;
  int depth_ = 0;
  Samples pool_;
  ir::Literals arguments_;
};

/// `x` as another type and grade. An approximate value cannot change its grade.
Sample cast(const Sample& x, DType dtype, Grade grade);

/// One way to extend a program. It may keep nothing, if what it drew does not suit it.
struct Move {
  void (*play)(Generator&);
  /// How often it is drawn in ordinary, large and smooth programs.
  int weight;
  int large_weight;
  int smooth_weight;
};

std::vector<Move> elementwise_moves();
std::vector<Move> movement_moves();
std::vector<Move> reduction_moves();
std::vector<Move> control_moves();

}  // namespace gx::test
