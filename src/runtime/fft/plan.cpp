#include "runtime/fft/plan.h"

#include <map>
#include <mutex>
#include <numbers>

#include "base/support.h"

namespace gx::runtime::fft {
namespace {

/// exp(-2 pi i k / n). Whole quarter turns are taken out exactly, which keeps the angle small.
template <class T>
std::complex<T> root(int64_t k, int64_t n) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest = static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  std::complex<T> z(std::polar(1.0, -std::numbers::pi / 2 * rest));
  for (int64_t turn = 0; turn < quarters % 4; ++turn) z = {z.imag(), -z.real()};
  return z;
}

bool is_smooth(int64_t length) {
  for (const int radix : radices) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

/// The least 16 * 2^a * 3^b * 5^c that is at least this.
int64_t quick_length(int64_t least) {
  int64_t best = INT64_MAX / 8;
  for (int64_t fives = 16; fives < best; fives *= 5) {
    for (int64_t threes = fives; threes < best; threes *= 3) {
      int64_t length = threes;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

/// Multiplies point k of each line by factor k.
template <class T>
void scale(Split<T> data, const std::vector<std::complex<T>>& factors, int64_t lines) {
  for (int64_t at = 0; const std::complex<T> factor : factors) {
    for (const int64_t end = at + lines; at < end; ++at) data.set(at, times(data[at], factor));
  }
}

}  // namespace

template <class T>
std::shared_ptr<const Plan<T>> Plan<T>::of(int64_t length) {
  constexpr int64_t most_kept_points = 1 << 23;
  static std::mutex mutex;
  static auto& kept = *new std::map<int64_t, std::shared_ptr<const Plan>>();
  static int64_t kept_points = 0;
  const std::scoped_lock lock(mutex);
  if (const auto found = kept.find(length); found != kept.end()) return found->second;
  auto plan = std::make_shared<const Plan>(length);
  if (kept_points > most_kept_points) {
    kept.clear();
    kept_points = 0;
  }
  kept_points += plan->room();
  return kept[length] = std::move(plan);
}

template <class T>
Plan<T>::Plan(int64_t length) : length_(length), half_roots_(length / 2 + 1) {
  for (int64_t k = 0; k <= length / 2; ++k) half_roots_[k] = root<T>(k, 2 * length);
  is_smooth(length) ? plan_passes() : plan_convolution();
}

template <class T>
void Plan<T>::plan_passes() {
  int64_t rest = length_;
  std::vector<size_t> starts;
  for (const int radix : radices) {
    for (; rest % radix == 0; rest /= radix) {
      passes_.push_back({radix, rest / radix});
      starts.push_back(roots_.size());
      for (int j = 0; j < radix; ++j) roots_.push_back(root<T>(j, radix));
      for (int64_t group = 0; group < rest / radix; ++group) {
        for (int j = 1; j < radix; ++j) roots_.push_back(root<T>(group * j, rest));
      }
    }
  }
  for (size_t i = 0; i < passes_.size(); ++i) passes_[i].roots = &roots_[starts[i]];
}

template <class T>
void Plan<T>::plan_convolution() {
  const int64_t size = quick_length(2 * length_ - 1);
  convolution_ = std::make_unique<const Plan>(size);
  std::vector<T> parts(4 * size);
  Split<T> filter{&parts[0], &parts[size]};
  Split<T> spare{&parts[2 * size], &parts[3 * size]};
  for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
    const Complex tap = std::conj(chirp_.emplace_back(root<T>(square, 2 * length_)));
    filter.set(k, tap);
    filter.set((size - k) % size, tap);
  }
  convolution_->transform(filter, spare, 1);
  for (int64_t k = 0; k < size; ++k) filter_.push_back(filter[k] / static_cast<T>(size));
}

template <class T>
void Plan<T>::transform(Split<T>& data, Split<T>& spare, int64_t lines) const {
  if (convolution_) return convolve(data, spare, lines);
  for (int64_t run = lines; const Pass<T>& pass : passes_) {
    pass.apply(data, spare, run);
    std::swap(data, spare);
    run *= pass.radix;
  }
}

template <class T>
void Plan<T>::convolve(Split<T>& data, Split<T>& spare, int64_t lines) const {
  scale(data, chirp_, lines);
  for (T* part : {data.re, data.im}) std::fill(part + length_ * lines, part + room() * lines, T{0});
  convolution_->transform(data, spare, lines);
  scale(data, filter_, lines);
  data = data.swapped();
  convolution_->transform(data, spare, lines);
  data = data.swapped();
  scale(data, chirp_, lines);
}

template class Plan<float>;
template class Plan<double>;

}  // namespace gx::runtime::fft
