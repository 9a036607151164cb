#pragma once

#include <memory>
#include <vector>

#include "runtime/fft/butterflies.h"

namespace gx::runtime::fft {

/// The product without the standard one's slow recovery of infinities.
template <class T>
std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// The tables for complex transforms of one length. A length with a large prime factor becomes a
/// convolution at a length that has none (Bluestein's algorithm), so all take O(n log n).
template <class T>
class Plan {
 public:
  using Complex = std::complex<T>;

  /// Recent plans are kept.
  static std::shared_ptr<const Plan> of(std::int64_t length);
  explicit Plan(std::int64_t length);

  /// How many points of each line both arrays must have room for.
  std::int64_t room() const { return convolution_ ? convolution_->length_ : length_; }
  /// Transforms `lines` interleaved lines forward. The two arrays may trade places.
  void transform(Split<T>& data, Split<T>& spare, std::int64_t lines) const;
  /// exp(-pi i k / length) for k up to length / 2, with which it serves twice as many real points.
  const std::vector<Complex>& half_roots() const { return half_roots_; }

 private:
  void plan_passes();
  void plan_convolution();
  void convolve(Split<T>& data, Split<T>& spare, std::int64_t lines) const;

  std::int64_t length_;
  std::vector<Complex> half_roots_;
  std::vector<Complex> roots_;
  std::vector<Pass<T>> passes_;
  std::unique_ptr<const Plan> convolution_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace gx::runtime::fft
