#include "runtime/fft/fft.h"

#include <cmath>

#include "runtime/fft/plan.h"
#include "runtime/memory.h"
#include "runtime/share_out.h"

namespace gx::runtime::fft {
namespace {

/// The lines along one axis of an array.
struct Lines {
  Lines(const Extents& shape, int axis) : length(shape[axis].value()) {
    for (int other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) count *= shape[other].value();
      if (other > axis) stride *= shape[other].value();
    }
  }

  int64_t start_of(int64_t line) const { return line / stride * length * stride + line % stride; }

  int64_t length;
  int64_t count = 1;
  int64_t stride = 1;
};

constexpr int64_t most_lanes = 8;

/// Neighbouring lines that are transformed together, one to a lane.
template <class T>
struct Tile {
  const Plan<T>& plan;
  Split<T> data, spare;
  int64_t first = 0;
  int64_t lanes = 0;

  /// Calls `visit(k, at, start)` for the first points of each line: point k is `at` in the tile,
  /// and its line begins at `start` in the array.
  void for_each(const Lines& lines, int64_t points, const auto& visit) const {
    std::array<int64_t, most_lanes> starts;
    for (int64_t lane = 0; lane < lanes; ++lane) starts[lane] = lines.start_of(first + lane);
    const auto sweep = [&](auto width) {
      for (int64_t k = 0; k < points; ++k) {
        for (int64_t lane = 0; lane < width; ++lane) visit(k, k * width + lane, starts[lane]);
      }
    };
    if (lanes == 1) return sweep(std::integral_constant<int64_t, 1>());
    sweep(std::integral_constant<int64_t, most_lanes>());
  }

  void transform(bool inverse) {
    if (inverse) data = data.swapped();
    plan.transform(data, spare, lanes);
    if (inverse) data = data.swapped();
  }
};

/// A line has the same bits whether it is alone in a tile or not.
template <class T>
void for_each_tile(ThreadPool& pool, int64_t lines, int64_t length,
                   const std::function<void(Tile<T>&)>& work) {
  constexpr int64_t longest_in_cache = 1 << 15;
  const auto plan = Plan<T>::of(length);
  const int64_t width = plan->room() <= longest_in_cache && lines >= most_lanes ? most_lanes : 1;
  const auto points = static_cast<double>(plan->room() * width);
  share_out(pool, ceil_div(lines, width), points * std::log2(points),
            [&](int64_t begin, int64_t end) {
              // Staggered, so that the same point of each part falls in a different cache set.
              const int64_t part = round_up(plan->room() * width, 16) + 16;
              const Memory memory(4 * part * int64_t{sizeof(T)});
              T* at = reinterpret_cast<T*>(memory.data());
              Tile<T> tile{*plan, {at, at + part}, {at + 2 * part, at + 3 * part}};
              for (tile.first = begin * width; tile.first < std::min(end * width, lines);
                   tile.first += tile.lanes) {
                tile.lanes = lines - tile.first >= width ? width : 1;
                work(tile);
              }
            });
}

/// `to` may be `from`.
template <class T>
void complex_axis(ThreadPool& pool, const Lines& lines, bool inverse, const std::complex<T>* from,
                  std::complex<T>* to) {
  const T scale = inverse ? 1 / static_cast<T>(lines.length) : 1;
  for_each_tile<T>(pool, lines.count, lines.length, [&](Tile<T>& tile) {
    tile.for_each(lines, lines.length, [&](int64_t k, int64_t at, int64_t start) {
      tile.data.set(at, from[start + k * lines.stride]);
    });
    tile.transform(inverse);
    tile.for_each(lines, lines.length, [&](int64_t k, int64_t at, int64_t start) {
      to[start + k * lines.stride] = tile.data[at] * scale;
    });
  });
}

/// An even number of real points are transformed as half as many complex ones. This takes points
/// k and n / 2 - k of that transform to twice those of the real one; with `turn` conjugated, back.
template <class T>
std::pair<std::complex<T>, std::complex<T>> untangle(std::complex<T> low, std::complex<T> high,
                                                     std::complex<T> turn) {
  const std::complex<T> even = low + std::conj(high);
  const std::complex<T> odd = times(low - std::conj(high), turn);
  return {even + odd, std::conj(even - odd)};
}

template <class T>
std::complex<T> turn_at(const Tile<T>& tile, int64_t k) {
  const std::complex<T> root = tile.plan.half_roots()[k];
  return {root.imag(), -root.real()};
}

template <class T>
void real_to_complex(ThreadPool& pool, const Lines& real, const Lines& complex, const T* from,
                     std::complex<T>* to) {
  const int64_t n = real.length, half = n / 2;
  if (n % 2 == 1) {
    return for_each_tile<T>(pool, real.count, n, [&](Tile<T>& tile) {
      tile.for_each(real, n, [&](int64_t k, int64_t at, int64_t start) {
        tile.data.set(at, from[start + k]);
      });
      tile.transform(false);
      tile.for_each(complex, half + 1, [&](int64_t k, int64_t at, int64_t start) {
        to[start + k] = k == 0 ? tile.data.re[at] : tile.data[at];
      });
    });
  }
  for_each_tile<T>(pool, real.count, half, [&](Tile<T>& tile) {
    tile.for_each(real, half, [&](int64_t k, int64_t at, int64_t start) {
      tile.data.set(at, {from[start + 2 * k], from[start + 2 * k + 1]});
    });
    tile.transform(false);
    tile.for_each(complex, half / 2 + 1, [&](int64_t k, int64_t at, int64_t start) {
      const std::complex<T> z = tile.data[at];
      if (k == 0) {
        to[start] = z.real() + z.imag();
        to[start + half] = z.real() - z.imag();
        return;
      }
      const auto [low, high] =
          untangle(z, tile.data[at + (half - 2 * k) * tile.lanes], turn_at(tile, k));
      to[start + k] = low * T{0.5};
      to[start + half - k] = high * T{0.5};
    });
  });
}

/// As in NumPy, the imaginary parts that a real signal's transform cannot have are ignored.
template <class T>
void complex_to_real(ThreadPool& pool, const Lines& complex, const Lines& real,
                     const std::complex<T>* from, T* to) {
  const int64_t n = real.length, half = n / 2;
  const T scale = 1 / static_cast<T>(n);
  if (n % 2 == 1) {
    return for_each_tile<T>(pool, real.count, n, [&](Tile<T>& tile) {
      tile.for_each(complex, half + 1, [&](int64_t k, int64_t at, int64_t start) {
        if (k == 0) return tile.data.set(at, from[start].real());
        tile.data.set(at, from[start + k]);
        tile.data.set(at + (n - 2 * k) * tile.lanes, std::conj(from[start + k]));
      });
      tile.transform(true);
      tile.for_each(real, n, [&](int64_t k, int64_t at, int64_t start) {
        to[start + k] = tile.data.re[at] * scale;
      });
    });
  }
  for_each_tile<T>(pool, real.count, half, [&](Tile<T>& tile) {
    tile.for_each(complex, half / 2 + 1, [&](int64_t k, int64_t at, int64_t start) {
      const std::complex<T> a = from[start + k], b = from[start + half - k];
      if (k == 0) return tile.data.set(at, {a.real() + b.real(), a.real() - b.real()});
      const auto [low, high] = untangle(a, b, std::conj(turn_at(tile, k)));
      tile.data.set(at, low);
      tile.data.set(at + (half - 2 * k) * tile.lanes, high);
    });
    tile.transform(true);
    tile.for_each(real, half, [&](int64_t k, int64_t at, int64_t start) {
      to[start + 2 * k] = tile.data.re[at] * scale;
      to[start + 2 * k + 1] = tile.data.im[at] * scale;
    });
  });
}

template <class T>
void transform_axes(const Invocation& x, int first_axis, bool inverse) {
  using Complex = std::complex<T>;
  const Type& operand = x.call.operands[0];
  const Type& result = x.call.results[0];
  const int last = operand.rank() - 1;
  const Lines in(operand.shape, last), out(result.shape, last);
  const bool has_real = operand.dtype != result.dtype;
  const bool ends_real = has_real && inverse;
  const Memory between =
      ends_real && first_axis < last ? Memory(operand.bytes().value()) : Memory();

  const auto* from = static_cast<const Complex*>(x.operands[0]);
  auto* to = static_cast<Complex*>(ends_real ? between.data() : x.results[0]);
  if (has_real && !inverse) {
    real_to_complex(x.pool, in, out, static_cast<const T*>(x.operands[0]), to);
    from = to;
  }
  for (int axis = has_real ? last - 1 : last; axis >= first_axis; --axis) {
    complex_axis(x.pool, {(inverse ? operand : result).shape, axis}, inverse, from, to);
    from = to;
  }
  if (ends_real) complex_to_real(x.pool, in, out, from, static_cast<T*>(x.results[0]));
}

}  // namespace

void transform(const Invocation& invocation) {
  const ExternalCall& call = invocation.call;
  require(call.operands.size() == 1 && call.results.size() == 1, "fft", "maps one array to one");
  const bool inverse = call.integer("inverse") != 0;
  const int64_t axes = call.integer("axes");
  const Type& signal = inverse ? call.results[0] : call.operands[0];
  const DType part = real_type(signal.dtype);
  require((part == float32 || part == float64) && 1 <= axes && axes <= signal.rank(), "fft",
          "cannot transform {} axes of {}", axes, signal);
  const Type& spectrum = inverse ? call.operands[0] : call.results[0];
  require(spectrum == spectrum_of(signal), "fft", "{} is not the transform of {}", spectrum,
          signal);
  if (signal.size() == 0) return;
  const auto run = part == float32 ? transform_axes<float> : transform_axes<double>;
  run(invocation, signal.rank() - static_cast<int>(axes), inverse);
}

Type spectrum_of(Type signal) {
  if (is_complex(signal.dtype)) return signal;
  Extent& last = signal.shape.back();
  if (last != 0) last = last.value() / 2 + 1;
  return signal.with(complex_type(signal.dtype));
}

}  // namespace gx::runtime::fft
