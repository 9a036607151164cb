#include "target/cpu/sort.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernel/bitonic.h"

namespace gx::cpu {
namespace {

using namespace kernel;

/// How the keys that one statement holds lie in vectors, as powers of two.
struct Layout {
  int lane_bits;
  int vector_bits;

  int bits() const { return lane_bits + vector_bits; }
  int64_t lanes() const { return int64_t{1} << lane_bits; }
  int64_t keys() const { return int64_t{1} << bits(); }
};

/// A block of keys in registers. Each bit of a key's rank is a bit of its lane or of its vector's
/// number. Keys are compared only across vectors, so bits change places as they are needed.
class Registers {
 public:
  Registers(const Tuples& block, Layout layout)
      : block_(block),
        layout_(layout),
        lane_(new_axis(layout.lanes())),
        places_(layout.bits()),
        spare_(layout.lane_bits) {
    std::iota(places_.begin(), places_.end(), 0);
    for (int64_t first = 0; first < layout.keys(); first += layout.lanes())
      vectors_.push_back(block.get(lane_.variable + first));
  }

  Sweep sorted() && {
    // The keys start in no order, so the bits that are compared most may start between vectors.
    std::ranges::rotate(places_, places_.begin() + layout_.lane_bits);
    for (int level = 1; level <= layout_.bits(); ++level) {
      for (int bit = level - 1; bit >= 0; --bit) compare(bit, bit == level - 1);
    }
    return stored();
  }

  Sweep merged() && {
    for (int bit = layout_.bits() - 1; bit >= 0; --bit) compare(bit, false);
    return stored();
  }

 private:
  Exprs moved(const Exprs& key, Expr source) const {
    if (source == lane()) return key;
    return map_each(key, [&](Expr word) { return from_lane(word, source); });
  }

  Expr lane() const { return lane_.variable.expr(); }
  Expr lane_with(int flipped) const {
    return flipped == 0 ? lane() : lane() ^ Index(flipped).expr();
  }
  Expr lane_bit(int place) const { return lane() >> place & 1; }

  /// Exchanges what two places of an element's address stand for.
  void swap_places(int low, int high) {
    if (low == high) return;
    if (low > high) std::swap(low, high);
    std::swap(places_[position(places_, low)], places_[position(places_, high)]);
    const int upper = (1 << high) >> layout_.lane_bits;
    const int lower = (1 << low) >> layout_.lane_bits;
    for (int i = 0; i < std::ssize(vectors_); ++i) {
      Exprs& own = vectors_[i];
      if (upper == 0) {
        const Expr differ = lane_bit(low) ^ lane_bit(high);
        own = moved(own, lane() ^ (differ << low | differ << high));
      } else if ((i & upper) != 0) {
        continue;
      } else if (lower == 0) {
        Exprs& other = vectors_[i | upper];
        const Expr is_low = equal(lane_bit(low), 0.0);
        const Exprs lows = select(is_low, own, moved(other, lane_with(1 << low)));
        other = select(is_low, moved(own, lane_with(1 << low)), other);
        own = lows;
      } else if ((i & lower) != 0) {
        std::swap(own, vectors_[i ^ lower ^ upper]);
      }
    }
  }

  /// One step of the network. A mirrored one leaves each upper half reversed, and so still bitonic.
  void compare(int bit, bool mirrored) {
    if (places_[bit] < layout_.lane_bits) swap_places(places_[bit], spare_);
    spare_ = places_[bit];
    int partner = 0;
    for (int other = mirrored ? 0 : bit; other <= bit; ++other) partner |= 1 << places_[other];
    const int upper = 1 << (places_[bit] - layout_.lane_bits);
    const std::vector<Exprs> before = vectors_;
    for (int i = 0; i < std::ssize(vectors_); ++i) {
      if ((i & upper) != 0) continue;
      vectors_[i | upper] = moved(before[i ^ (partner >> layout_.lane_bits)],
                                  lane_with(static_cast<int>(partner % layout_.lanes())));
      order(vectors_[i], vectors_[i | upper]);
    }
  }

  Sweep stored() {
    for (int bit = layout_.bits() - 1; bit >= 0; --bit) swap_places(places_[bit], bit);
    Sweep sweep{.axes = {lane_}};
    for (int64_t i = 0; i < std::ssize(vectors_); ++i)
      append(sweep.stores, block_.set(lane_.variable + i * layout_.lanes(), vectors_[i]));
    return sweep;
  }

  const Tuples& block_;
  Layout layout_;
  Axis lane_;
  std::vector<Exprs> vectors_;
  /// For each bit of the rank. The places of the lane come first.
  std::vector<int> places_;
  /// The place of the bit that was compared last, and so is needed again latest.
  int spare_;
};

/// The bodies of the routines.
struct Network {
  Tuples keys;
  Index length;
  Layout layout;

  void pass(Block& block, Index level, bool mirrored) const {
    const Index span(power_of_two(level));
    const Index part(power_of_two(level - steps_per_pass));
    const Index spans((length + span - 1).expr() >> level.expr());
    block.loop(spans, [&](Block& outer, Index number) {
      const Index origin = number * span;
      outer.loop(min(part, length - origin) / layout.lanes(), [&](Block& body, Index i) {
        body.add(exchange(keys.from(origin), length - origin, level, i * layout.lanes(),
                          layout.lanes(), mirrored));
      });
    });
  }

  // A pass may take steps that a block takes too. Taking a step again changes nothing.
  void merge(Block& block, Index level) const {
    block.loop(ceil_div(level - layout.bits(), steps_per_pass),
               [&](Block& body, Index i) { pass(body, level - i * steps_per_pass, false); });
    block.loop(length / layout.keys(), [&](Block& body, Index i) {
      body.add(Registers(keys.from(i * layout.keys()), layout).merged());
    });
  }

  void sort(Block& block) const {
    block.loop(length / layout.keys(), [&](Block& body, Index i) {
      body.add(Registers(keys.from(i * layout.keys()), layout).sorted());
    });
    block.loop(level_of(length) - layout.bits(), [&](Block& body, Index i) {
      const Index level = i + layout.bits() + 1;
      pass(body, level, true);
      merge(body, level - steps_per_pass);
    });
  }
};

Function define(const std::string& name, bool only_merges, DType dtype, size_t words,
                const Hardware& hardware) {
  const auto lanes = static_cast<unsigned>(hardware.vector_bytes / itemsize(dtype));
  const auto vectors = std::min<unsigned>(words == 1 ? 8 : 4, key_granule / lanes);
  Function function{.name = name};
  Parameters take(function);
  std::vector<Access> origins;
  while (origins.size() < words) origins.push_back({take.buffer(), dtype});
  const Network network{Tuples(origins),
                        take.integer({0, INT32_MAX}),
                        {std::countr_zero(lanes), std::countr_zero(vectors)}};
  if (only_merges) {
    network.merge(function.body, take.integer());
  } else {
    network.sort(function.body);
  }
  return function;
}

}  // namespace

void bind_sort_routine(Call& call, const Hardware& hardware, Routines& routines) {
  const bool only_merges = call.function == tile_function::merge;
  if (!only_merges && call.function != tile_function::sort) return;
  const DType dtype = call.addresses[0].dtype;
  const size_t words = call.addresses.size();
  const std::string name = fmt::format("{}_{}_{}", call.function, words, dtype);
  routines[name] = [=] { return define(name, only_merges, dtype, words, hardware); };
  call.function = name;
}

}  // namespace gx::cpu
