#pragma once

#include "runtime/fft/butterflies.h"
#include "runtime/fft/kernels.h"
#include "runtime/memory.h"

namespace gx::runtime::fft {

/// Lines in near memory, one to a lane, so that a transform needs no shuffles. An inverse transform
/// holds them swapped.
template <class T, int Bytes>
class Tile {
 public:
  static Kernels<T> kernels() { return {lanes, transform, multiply, untangle_line}; }

 private:
  using Simd = Lanes<T, Bytes>;
  using Vector = Simd::Vector;
  using Point = Simd::Point;
  using Columns = Butterflies<T, Bytes>::Columns;
  static constexpr int lanes = Simd::count;
  /// The processor does not foresee steps across a matrix, so a large one is fetched ahead.
  static constexpr int64_t far_points = 1 << 14;

  Tile(const Batch<T>& batch, Point* points) : batch_(batch), plan_(batch.plan), points_(points) {}

  static void transform(const Batch<T>& batch, int64_t begin, int64_t end) {
    constexpr int64_t stack_points = 130;
    const TilePlan<T>& plan = batch.plan;
    const int64_t room = plan.length + 1 + (plan.padded ? 2 * plan.padded->length : 0);
    Point few[stack_points];
    const Memory many = room > stack_points ? Memory(room * int64_t{sizeof(Point)}) : Memory();
    Tile tile(batch, many ? reinterpret_cast<Point*>(many.data()) : few);
    const int64_t per_group = ceil_div(batch.lines, lanes);
    for (int64_t at = begin; at < end; ++at) tile.run(at / per_group, at % per_group);
  }

  void run(int64_t group, int64_t number) {
    used_ = std::min<int64_t>(batch_.lines - number * lanes, lanes);
    const auto start = [&](Layout<T> side) {
      side.numbers = side.numbers + (group * side.group_stride +
                                     number * lanes * (side.runs_along ? side.stride : 1));
      return side;
    };
    const Layout<T> from = start(batch_.from), to = start(batch_.to);
    const bool starts_real = from.numbers.im == nullptr, ends_real = to.numbers.im == nullptr;
    const int64_t n = plan_.length, spectrum = batch_.turns ? n + 1 : n / 2 + 1;

    const std::optional<Columns> source = as_columns(from), target = as_columns(to);
    if (!source) read(from, ends_real ? spectrum : n);
    if (ends_real) complete_spectrum();
    if (plan_.padded) convolve();
    Butterflies<T, Bytes>::transform(plan_, points_, source, target, batch_.scale);
    if (starts_real) finish_spectrum();
    if (batch_.fold) twiddle(number);
    if (!target) write(to, starts_real ? spectrum : n);
  }

  std::optional<Columns> as_columns(const Layout<T>& side) const {
    const auto [re, im, step] = side.numbers;
    if (side.runs_along || step != 1 || plan_.passes.size() < 2) return std::nullopt;
    return Columns{batch_.inverse ? Numbers<T>{im, re} : side.numbers, side.stride, used_,
                   plan_.length * side.stride >= far_points};
  }

  /// Real numbers that are adjacent along each line: one part of each point, or both in turn.
  struct Rows {
    T* first;
    int64_t stride;
    /// In the tile, of the first number.
    int part;
  };

  template <class Move>
  void for_each_array(const Layout<T>& side, Move* singly, Move* in_pairs, int64_t count) const {
    const auto [re, im, step] = side.numbers;
    const int part = batch_.inverse ? 1 : 0;
    if (step == 2 || (im == nullptr && batch_.turns)) {
      return in_pairs(*this, {re, side.stride * step, part}, 2 * count);
    }
    singly(*this, {re, side.stride, part}, count);
    if (im != nullptr) singly(*this, {im, side.stride, 1 - part}, count);
  }

  // Stores of vectors may alias anything, so these loops take all they need into locals first.

  void read(const Layout<T>& from, int64_t count) const {
    if (from.runs_along) {
      if (from.numbers.im == nullptr && !batch_.turns) std::fill_n(points_, count, Point{});
      return for_each_array(from, read_rows<1>, read_rows<2>, count);
    }
    const auto [numbers, runs_along, stride, group_stride] = from;
    const auto [points, places, used, inverse] =
        std::tuple(points_, plan_.places.data(), used_, batch_.inverse);
    const bool fetches = count * stride >= far_points;
    for (int64_t k = 0; k < count; ++k) {
      if (fetches) Simd::prefetch(numbers, k * stride + lanes);
      const Point z = Simd::load(numbers, k * stride, used);
      points[places[k]] = inverse ? z.swapped() : z;
    }
  }

  void write(const Layout<T>& to, int64_t count) const {
    if (to.runs_along) return for_each_array(to, write_rows<1>, write_rows<2>, count);
    const auto [numbers, runs_along, stride, group_stride] = to;
    const auto [points, scale, used, inverse] =
        std::tuple(points_, batch_.scale, used_, batch_.inverse);
    constexpr int64_t ahead = 8;
    const bool fetches = count * stride >= far_points;
    for (int64_t k = 0; k < count; ++k) {
      if (fetches) Simd::prefetch(numbers, (k + ahead) * stride);
      Simd::store(numbers, k * stride, (inverse ? points[k].swapped() : points[k]) * scale, used);
    }
  }

  /// Spare lanes repeat the last line.
  template <int Parts>
  static void read_rows(const Tile& tile, const Rows rows, int64_t count) {
    Vector* const parts[] = {&tile.points_->re + rows.part, &tile.points_->im - rows.part};
    const int64_t* const places = tile.plan_.places.data();
    const int64_t used = tile.used_;
    in_squares(count, [=](int64_t at, auto width) __attribute__((always_inline)) {
      Vector square[lanes];
      const T* from = rows.first + at;
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        square[i] = Simd::load(from, width);
        if (i + 1 < used) from += rows.stride;
      }
      Simd::transpose(square);
      const int64_t* place = places + at / Parts;
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        if (i < width) parts[i % Parts][2 * place[i / Parts]] = square[i];
      }
    });
  }

  template <int Parts>
  static void write_rows(const Tile& tile, const Rows rows, int64_t count) {
    const Vector* const parts[] = {&tile.points_->re + rows.part, &tile.points_->im - rows.part};
    const int64_t used = tile.used_;
    const T scale = tile.batch_.scale;
    in_squares(count, [=](int64_t at, auto width) __attribute__((always_inline)) {
      Vector square[lanes];
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        square[i] = i < width ? parts[i % Parts][2 * (at / Parts + i / Parts)] * scale : Vector{};
      }
      Simd::transpose(square);
      T* to = rows.first + at;
#pragma unroll
      for (int i = 0; i < lanes; ++i, to += rows.stride) {
        if (i < used) Simd::store(to, square[i], width);
      }
    });
  }

  [[gnu::always_inline]] static void in_squares(int64_t count, const auto move) {
    int64_t at = 0;
    for (; at + lanes <= count; at += lanes) move(at, std::integral_constant<int64_t, lanes>());
    if (at < count) move(at, count - at);
  }

  void convolve() const {
    const TilePlan<T>& padded = *plan_.padded;
    const Numbers<T> chirp = plan_.convolution->chirp.numbers();
    const Numbers<T> filter = plan_.convolution->filter.numbers();
    const int64_t n = plan_.length, size = padded.length;
    Point *first = points_ + n + 1, *second = first + size;
    for (int64_t k = 0; k < size; ++k) {
      first[padded.places[k]] = k < n ? points_[k] * chirp[k] : Point{};
    }
    Butterflies<T, Bytes>::transform(padded, first);
    for (int64_t k = 0; k < size; ++k) second[padded.places[k]] = (first[k] * filter[k]).swapped();
    Butterflies<T, Bytes>::transform(padded, second);
    for (int64_t k = 0; k < n; ++k) points_[k] = second[k].swapped() * chirp[k];
  }

  void twiddle(int64_t number) const {
    const Numbers<T> by_lane = batch_.fold->by_lane.numbers();
    const Numbers<T> by_tile = batch_.fold->by_tile.numbers() + number * plan_.length;
    for (int64_t k = 1; k < plan_.length; ++k) {
      points_[k] = points_[k] * (Simd::load(by_lane, k * lanes) * by_tile[k]);
    }
  }

  /// An even number of real points are transformed as half as many complex ones. This takes points
  /// k and n / 2 - k of that transform to twice those of the real one; with `turn` conjugated,
  /// back.
  [[gnu::always_inline]] static std::pair<Point, Point> untangle(Point low, Point high, auto turn) {
    const Point even = low + high.conjugated(), odd = (low - high.conjugated()) * turn;
    return {even + odd, (even - odd).conjugated()};
  }

  void finish_spectrum() const {
    const int64_t n = plan_.length;
    const Point first = points_[0];
    points_[0].im = Vector{};
    if (!batch_.turns) return;
    points_[0].re = first.re + first.im;
    points_[n] = {first.re - first.im, Vector{}};
    const Numbers<T> turns = batch_.turns->table.numbers();
    for (int64_t k = 1; 2 * k <= n; ++k) {
      const auto [low, high] = untangle(points_[k], points_[n - k], turns[k]);
      points_[k] = low * T{0.5};
      points_[n - k] = high * T{0.5};
    }
  }

  /// As in NumPy, the imaginary parts that a real signal's transform cannot have are ignored.
  void complete_spectrum() const {
    const int64_t n = plan_.length;
    const int64_t* places = plan_.places.data();
    const Vector first = points_[0].im;
    if (!batch_.turns) {
      points_[0].re = Vector{};
      for (int64_t k = 1; 2 * k < n; ++k) {
        points_[places[n - k]] = points_[places[k]].swapped().conjugated().swapped();
      }
      return;
    }
    points_[0] = {first - points_[n].im, first + points_[n].im};
    const Numbers<T> turns = batch_.turns->table.numbers();
    for (int64_t k = 1; 2 * k <= n; ++k) {
      Point &near = points_[places[k]], &far = points_[places[n - k]];
      const auto [low, high] = untangle(near.swapped(), far.swapped(), std::conj(turns[k]));
      near = low.swapped();
      far = high.swapped();
    }
  }

  static void multiply(Numbers<T> from, Numbers<T> factors, bool conjugate, T scale, Numbers<T> to,
                       int64_t count) {
    for (int64_t at = 0; at < count; at += lanes) {
      const Point factor = Simd::load(factors, at, count - at);
      const Point z = Simd::load(from, at, count - at) * (conjugate ? factor.conjugated() : factor);
      Simd::store(to, at, z * scale, count - at);
    }
  }

  static void untangle_line(Numbers<T> from, Numbers<T> turns, bool inverse, Numbers<T> to,
                            int64_t half, int64_t begin, int64_t end) {
    for (int64_t next = begin; next < end; next += lanes) {
      const int64_t k = std::min(next, half + 1 - lanes);
      const Point high = Simd::reversed(Simd::load(from, half + 1 - lanes - k));
      const Point turn = Simd::load(turns, k);
      const Point z = untangle(Simd::load(from, k), high, inverse ? turn.conjugated() : turn).first;
      Simd::store(to, k, inverse ? z : z * T{0.5});
    }
  }

  const Batch<T>& batch_;
  const TilePlan<T>& plan_;
  Point* points_;
  int64_t used_ = lanes;
};

}  // namespace gx::runtime::fft
