#include "runtime/fft/lines.h"

#include "runtime/fft/kernels.h"
#include "runtime/share_out.h"

namespace gx::runtime::fft {
namespace {

/// A tile of longer lines does not stay in the second cache.
constexpr int64_t max_tile_length = 4096;

void share(ThreadPool* pool, int64_t count, double cycles, const auto& work) {
  pool == nullptr || count == 1 ? work(0, count) : share_out(*pool, count, cycles, std::cref(work));
}

template <class T>
void run(ThreadPool* pool, const Batch<T>& batch, int64_t groups = 1) {
  share(pool, groups * ceil_div(batch.lines, kernels<T>().lanes), batch.plan.cycles,
        [&](int64_t begin, int64_t end) { kernels<T>().transform(batch, begin, end); });
}

/// Calls `work(begin, end)` on runs of whole vectors, but for the last.
template <class T>
void along_line(ThreadPool* pool, int64_t length, const auto& work) {
  constexpr int64_t run = 4096;
  const int64_t runs = std::max<int64_t>(length / run, 1);
  share(pool, runs, run,
        [&](int64_t begin, int64_t end) { work(begin * run, end == runs ? length : end * run); });
}

template <class T>
void multiply(ThreadPool* pool, Numbers<T> from, const Table<T>& factors, bool conjugate, T scale,
              Numbers<T> to, int64_t length) {
  along_line<T>(pool, length, [&](int64_t begin, int64_t end) {
    kernels<T>().multiply(from + begin, factors.numbers() + begin, conjugate, scale, to + begin,
                          end - begin);
  });
}

template <class T>
void convolve_line(ThreadPool* pool, const Lines<T>& line) {
  const auto plan = plan_for<Convolution<T>>(line.length);
  const int64_t n = line.length, size = plan->size;
  const Scratch<T> signal(size), spectrum(size);
  multiply<T>(pool, line.from, plan->chirp, line.inverse, 1, signal, n);
  for (T* part : {signal.re, signal.im}) std::fill(part + n, part + size, T{0});
  transform_rows<T>(pool, {signal, spectrum, 1, size, false, 1});
  // The taps are symmetric, so the transform of their conjugates is the conjugate of theirs.
  multiply<T>(pool, spectrum, plan->filter, line.inverse, 1, spectrum, size);
  transform_rows<T>(pool, {spectrum, signal, 1, size, true, 1});
  multiply<T>(pool, signal, plan->chirp, line.inverse, line.scale, line.to, n);
}

template <class T>
void complex_line(ThreadPool* pool, const Lines<T>& line, const FoldedPlan<T>& fold) {
  if (!fold.first) return convolve_line(pool, line);
  const Layout<T> columns{line.to, false, fold.rows};
  run<T>(pool, {*fold.first,
                {line.from, false, fold.columns},
                {line.to, true, fold.rows},
                fold.columns,
                line.inverse,
                1,
                nullptr,
                &fold});
  run<T>(pool, {*fold.second, columns, columns, fold.rows, line.inverse, line.scale});
}

template <class T>
void even_real_line(ThreadPool* pool, const Lines<T>& line, const FoldedPlan<T>& fold,
                    const HalfTurns<T>& turns) {
  const int64_t half = line.length / 2;
  const Scratch<T> pairs(half + 1);
  const auto untangle = [&](Numbers<T> from, Numbers<T> to) {
    along_line<T>(pool, half + 1, [&](int64_t begin, int64_t end) {
      kernels<T>().untangle(from, turns.table.numbers(), line.inverse, to, half, begin, end);
    });
  };
  if (line.inverse) {
    untangle(line.from, pairs);
    const T first = line.from[0].real(), last = line.from[half].real();
    pairs.set(0, {first + last, first - last});
    complex_line<T>(pool, {pairs, Numbers<T>::paired(line.to.re), 1, half, true, line.scale}, fold);
  } else {
    complex_line<T>(pool, {Numbers<T>::paired(line.from.re), pairs, 1, half, false, 1}, fold);
    pairs.set(half, pairs[0]);
    untangle(pairs, line.to);
  }
}

template <class T>
void odd_real_line(ThreadPool* pool, const Lines<T>& line, const FoldedPlan<T>& fold) {
  const int64_t n = line.length;
  const Scratch<T> whole(n), other(n);
  if (line.inverse) {
    whole.set(0, line.from[0].real());
    for (int64_t k = 1; k <= n / 2; ++k) whole.set(k, line.from[k]);
    for (int64_t k = 1; k <= n / 2; ++k) whole.set(n - k, std::conj(whole[k]));
    return complex_line<T>(pool, {whole, {line.to.re, other.im}, 1, n, true, line.scale}, fold);
  }
  std::fill_n(other.im, n, T{0});
  complex_line<T>(pool, {{line.from.re, other.im}, whole, 1, n, false, 1}, fold);
  whole.im[0] = 0;
  for (int64_t k = 0; k <= n / 2; ++k) line.to.set(k, whole[k]);
}

/// A plan for taking the lines one by one, if that is quicker than taking them side by side.
template <class T>
std::shared_ptr<const FoldedPlan<T>> fold_for(int64_t lines, int64_t length) {
  const int64_t lanes = kernels<T>().lanes, tiles = ceil_div(lines, lanes);
  const bool is_short = length <= max_tile_length / 8;
  const bool fills_tiles = 8 * lines >= 7 * tiles * lanes;
  if (length <= 2 * lanes ||
      (fills_tiles && (is_short || (tiles > 1 && length <= max_tile_length))))
    return nullptr;
  auto fold = plan_for<FoldedPlan<T>>(length);
  const double tiled = is_short ? static_cast<double>(tiles) * tile_cycles(length) : INFINITY;
  return static_cast<double>(lines) * fold->cycles < tiled ? fold : nullptr;
}

/// For columns that are too few to fill a tile, and long enough to be folded.
template <class T>
void columns_as_rows(ThreadPool* pool, const Lines<T>& columns) {
  const auto [from, to, count, length, inverse, scale] = columns;
  const Scratch<T> before(count * length), after(count * length);
  const auto for_each_point = [&](const auto& copy) {
    along_line<T>(pool, length, [&](int64_t begin, int64_t end) {
      for (int64_t line = 0; line < count; ++line) {
        for (int64_t k = begin; k < end; ++k) copy(k * count + line, line * length + k);
      }
    });
  };
  for_each_point([&](int64_t across, int64_t along) { before.set(along, from[across]); });
  transform_rows<T>(pool, {before, after, count, length, inverse, scale});
  for_each_point([&](int64_t across, int64_t along) { to.set(across, after[along]); });
}

}  // namespace

template <class T>
void transform_rows(ThreadPool* pool, const Lines<T>& rows) {
  const bool starts_real = rows.from.im == nullptr, ends_real = rows.to.im == nullptr;
  const bool is_paired = (starts_real || ends_real) && rows.length % 2 == 0;
  const int64_t n = is_paired ? rows.length / 2 : rows.length;
  const int64_t from_stride = ends_real ? rows.length / 2 + 1 : rows.length;
  const int64_t to_stride = starts_real ? rows.length / 2 + 1 : rows.length;
  const auto turns = is_paired ? plan_for<HalfTurns<T>>(n) : nullptr;

  const auto fold = fold_for<T>(rows.count, n);
  if (!fold) {
    return run<T>(pool, {*plan_for<TilePlan<T>>(n),
                         {rows.from, true, from_stride},
                         {rows.to, true, to_stride},
                         rows.count,
                         rows.inverse,
                         rows.scale,
                         turns.get()});
  }

  const bool shares_each = pool != nullptr && rows.count < int64_t{4} * pool->threads() &&
                           rows.count % pool->threads() != 0 && n > max_tile_length;
  share(shares_each ? nullptr : pool, rows.count, fold->cycles, [&](int64_t begin, int64_t end) {
    ThreadPool* helpers = shares_each ? pool : nullptr;
    for (int64_t row = begin; row < end; ++row) {
      const Lines<T> line = rows.moved(row * from_stride, row * to_stride);
      if (is_paired) {
        even_real_line(helpers, line, *fold, *turns);
      } else {
        (starts_real || ends_real ? odd_real_line<T> : complex_line<T>)(helpers, line, *fold);
      }
    }
  });
}

template <class T>
void transform_columns(ThreadPool* pool, const Lines<T>& columns, int64_t matrices) {
  const int64_t size = columns.count * columns.length, lanes = kernels<T>().lanes;
  if (columns.length > max_tile_length && columns.count <= lanes / 2) {
    for (int64_t i = 0; i < matrices; ++i) columns_as_rows(pool, columns.moved(i * size, i * size));
    return;
  }
  run<T>(pool,
         {*plan_for<TilePlan<T>>(columns.length),
          {columns.from, false, columns.count, size},
          {columns.to, false, columns.count, size},
          columns.count,
          columns.inverse,
          columns.scale},
         matrices);
}

template void transform_rows(ThreadPool*, const Lines<float>&);
template void transform_rows(ThreadPool*, const Lines<double>&);
template void transform_columns(ThreadPool*, const Lines<float>&, int64_t);
template void transform_columns(ThreadPool*, const Lines<double>&, int64_t);

}  // namespace gx::runtime::fft
