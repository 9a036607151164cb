#pragma once

#include "runtime/fft/plan.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"

// Transforms along one axis. How they are done depends on the extents alone, and never on the pool,
// which may be null.
namespace gx::runtime::fft {

template <class T>
class Scratch : public Numbers<T> {
 public:
  /// The parts are staggered, so that the same point of each falls in a different cache set.
  explicit Scratch(int64_t count) : memory_(2 * (round_up(count, 16) + 16) * int64_t{sizeof(T)}) {
    this->re = reinterpret_cast<T*>(memory_.data());
    this->im = this->re + round_up(count, 16) + 16;
  }

 private:
  Memory memory_;
};

template <class T>
struct Lines {
  /// If one is real, the other has the first length / 2 + 1 points of each line.
  Numbers<T> from, to;
  int64_t count, length;
  bool inverse;
  T scale;

  Lines moved(int64_t from_by, int64_t to_by) const {
    return {from + from_by, to + to_by, count, length, inverse, scale};
  }
};

/// The lines lie one after another. `to` must not be `from`.
template <class T>
void transform_rows(ThreadPool* pool, const Lines<T>& rows);

/// The lines are the columns of each of some matrices. They are complex, and `to` may be `from`.
template <class T>
void transform_columns(ThreadPool* pool, const Lines<T>& columns, int64_t matrices);

}  // namespace gx::runtime::fft
