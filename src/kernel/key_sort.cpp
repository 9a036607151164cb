#include "kernel/key_sort.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "kernel/analysis.h"
#include "kernel/bitonic.h"
#include "kernel/rewrite.h"

// A point's keys and its position are packed into as few words as hold them, and only those words
// move. No two are then equal, so any network sorts stably. The values are fetched at the end.
namespace gx::kernel {
namespace {

/// Rows of up to this many words are sorted side by side, by a network that is written out.
constexpr int64_t max_written_out = 32;
/// Taking the largest key again and again, in rows side by side, pays up to these sizes.
constexpr int64_t max_picks = 8;
constexpr int64_t max_picked_length = 256;
constexpr int64_t strip_rows = 32;
/// In selecting, a row is first cut down to the largest of each group of up to this many keys.
constexpr int64_t max_group = 16;

/// The fields side by side, the first in the highest bits.
Exprs pack(const std::vector<std::pair<Expr, int>>& fields) {
  int total = 0;
  for (const auto& [field, bits] : fields) total += bits;
  const DType dtype = total <= 32 ? uint32 : uint64;
  const int width = bit_width(dtype);
  Exprs words(gx::ceil_div(total, width), from_bits(dtype, 0));
  int used = 0;
  for (const auto& [field, bits] : fields | std::views::reverse) {
    const auto word = words.rbegin() + used / width;
    const int shift = used % width;
    word[0] = word[0] | cast(dtype, field) << shift;
    if (shift + bits > width) word[1] = cast(dtype, field) >> (width - shift);
    used += bits;
  }
  return words;
}

/// The reductions that keep the largest key.
std::vector<Reduction> largest(const Exprs& key) {
  const auto fresh = [](Expr word) { return Context::current().new_variable(word.dtype()); };
  const Exprs running = map_each(key, fresh);
  const Exprs incoming = map_each(key, fresh);
  Exprs larger = running;
  Exprs smaller = incoming;
  order(larger, smaller);
  std::vector<Reduction> reductions;
  for (size_t i = 0; i < key.size(); ++i)
    reductions.push_back({running[i], incoming[i], larger[i], like(key[i], 0), key[i]});
  return reductions;
}

/// Some of a row's keys, or keys that stand for groups of them.
struct Candidates {
  Extent count;
  std::function<Exprs(Index)> at;
  /// The candidate that stands for a position of the row.
  std::function<Index(Index)> holder_of;
};

/// Zero, which is below every key, where `inside` is false.
Exprs or_zero(Expr inside, const Exprs& key) {
  return map_each(key,
                  [&](Expr word) { return select(inside, guarded(word, inside), like(word, 0)); });
}

class KeySort {
 public:
  KeySort(Sweep sweep, const Exprs& keys, Extent length, const Workers& workers)
      : sweep_(std::move(sweep)),
        axis_(sweep_.reduced_axes[0]),
        length_(length),
        kept_(length),
        workers_(workers),
        position_bits_(
            static_cast<int>(*level_of(length.value_or(max_key_sort_length) + 2).constant())) {
    for (const auto& [variable, places] : intervals_of(sweep_.stores[0].target.guard)) {
      from_end_ = places.low > length.value() - 1 - places.high;
      kept_ = from_end_ ? length.value() - places.low : places.high + 1;
    }
    // The wanted end gets the largest keys. None is zero, and none has every bit set.
    std::vector<std::pair<Expr, int>> fields = map_each(
        keys, [&](Expr key) { return std::pair(from_end_ ? key : ~key, bit_width(key.dtype())); });
    fields.emplace_back((axis_.extent - counted(axis_.variable)).expr(), position_bits_);
    sweep_.reductions = largest(pack(fields));
  }

  void add_to(Block& block) const {
    const int64_t words = std::ssize(sweep_.reductions);
    const int64_t length = length_.value_or(max_key_sort_length);
    const bool picks = words == 1 && length <= max_picked_length && kept_.value() <= max_picks &&
                       4 * kept_.value() <= length &&
                       (length <= max_written_out || estimated_volume(sweep_.axes) >= 8);
    if (picks || length * words <= max_written_out) {
      return for_each_strip(
          block, sweep_, &Sweep::axes, strip_rows,
          [&](Block& body, const Sweep& rows) { side_by_side(body, rows, picks); });
    }
    block.loop(volume(sweep_.axes), [&](Block& body, Index number) {
      Rewriter at_row;
      at_row.replace(sweep_.axes, number);
      one_row(body, at_row(sweep_));
    });
  }

 private:
  /// The distance from the wanted end; or, given that, the place.
  Index counted(Index place) const { return from_end_ ? axis_.extent - 1 - place : place; }

  Index position_of(const Exprs& key) const {
    const Expr field = key.back() & ((std::uint64_t{1} << position_bits_) - 1);
    const Expr most = from_bits(field.dtype(), length_.value_or(max_key_sort_length));
    return counted(axis_.extent - Index(cast(int64, min(field, most))));
  }

  void side_by_side(Block& block, const Sweep& rows, bool picks) const {
    const Axis row = rows.axes[0];
    const int64_t width = row.extent.estimate();
    const auto slot = [&](Index i) { return i * width + row.variable; };
    const Exprs key = values_of(rows.reductions);
    const Tuples keys(block, key, length_ * width);
    block.add(Sweep{.axes = {axis_, row}, .stores = keys.set(slot(axis_.variable), key)});

    const Tuples sorted(block, key, (kept_ + 1) * width);
    if (picks) {
      block.add(Sweep{.axes = {row}, .stores = sorted.set(slot(0), {~like(key[0], 0)})});
      block.loop(kept_, [&](Block& body, Index pick) {
        const Expr next = keys.get(slot(axis_.variable))[0];
        Sweep search{.axes = {row}, .reduced_axes = {axis_}};
        search.reductions =
            largest({select(next < sorted.get(slot(pick))[0], next, like(next, 0))});
        search.finals = sorted.set(slot(pick + 1), {search.reductions[0].accumulator});
        body.add(std::move(search));
      });
    } else {
      std::vector<Exprs> values;
      for (int64_t i = 0; i < length_.value(); ++i) values.push_back(keys.get(slot(i)));
      order(values);
      Sweep network{.axes = {row}};
      for (int64_t i = 0; i < kept_.value(); ++i)
        append(network.stores, sorted.set(slot(i + 1), values[i]));
      block.add(std::move(network));
    }
    const Axis rank = new_axis(kept_);
    const Index position = position_of(sorted.get(slot(rank.variable + 1)));
    block.add(Sweep{.axes = {row, rank}, .stores = moved(rows, counted(rank.variable), position)});
  }

  void one_row(Block& block, const Sweep& row) const {
    const auto key_at = [&](Index i) {
      return map_each(values_of(row.reductions), Rewriter(axis_.variable, i));
    };
    const Tuples sorted = leaders(block, {length_, key_at, std::identity()}, 6);
    const Axis rank = new_axis(kept_);
    workers_.share(block, Sweep{.axes = {rank},
                                .stores = moved(row, counted(rank.variable),
                                                position_of(sorted.get(rank.variable)))});
  }

  /// The keys of the points of these axes, in order.
  Tuples sorted(Block& block, const std::vector<Axis>& axes, Extent count, const Exprs& key) const {
    const Extent padded = ceil_div(count, key_granule) * key_granule;
    const Tuples keys(block, key, padded);
    const Axis padding = new_axis(padded - count);
    workers_.share(block, Sweep{.axes = axes, .stores = keys.set(flatten(axes), key)});
    block.add(Sweep{.axes = {padding},
                    .stores = keys.set(padding.variable + count, or_zero(boolean(false), key))});
    bitonic_sort(block, keys, Index(ceil_div(count, key_granule)) * key_granule, workers_);
    return keys;
  }

  /// An array that starts with the largest candidates, in order. Those lie in the groups that have
  /// the largest maxima, which is worth using from `least_ratio` candidates for each one kept.
  Tuples leaders(Block& block, const Candidates& all, int64_t least_ratio) const {
    const int64_t count = all.count.value_or(0);
    if (count <= 2 * key_granule || count < least_ratio * kept_.value()) {
      const Axis each = new_axis(all.count);
      return sorted(block, {each}, all.count, all.at(each.variable));
    }
    // A group's members lie far apart, so that neighbouring groups make up a vector.
    const int64_t wanted =
        std::min(max_group, static_cast<int64_t>(std::sqrt(count / kept_.value())));
    const int64_t groups = round_up(gx::ceil_div(count, wanted), max_group);
    const Axis member = new_axis(gx::ceil_div(count, groups));
    const auto member_of = [&](Index group) {
      const Index i = member.variable * groups + group;
      return or_zero(i < count, all.at(i));
    };
    const Axis group = new_axis(groups);
    Sweep search{.axes = {group},
                 .reduced_axes = {member},
                 .reductions = largest(member_of(group.variable))};
    const Exprs maximum = map_each(search.reductions, &Reduction::accumulator);
    const Tuples maxima(block, maximum, groups);
    search.finals = maxima.set(group.variable, maximum);
    workers_.share(block, std::move(search));

    const auto group_of = [&](Index position) { return all.holder_of(position) % groups; };
    const Tuples best =
        leaders(block, {groups, [&](Index i) { return maxima.get(i); }, group_of}, max_group);
    const Axis rank = new_axis(kept_);
    return sorted(block, {rank, member}, kept_ * *member.extent.constant(),
                  member_of(group_of(position_of(best.get(rank.variable)))));
  }

  /// The values of its reductions are the words of the key.
  Sweep sweep_;
  Axis axis_;
  Extent length_;
  /// How many places are wanted, and at which end.
  Extent kept_;
  bool from_end_ = false;
  const Workers& workers_;
  int position_bits_;
};

}  // namespace

void key_sort(Block& block, const Sweep& sweep, const Exprs& keys, Extent length,
              const Workers& workers) {
  KeySort(sweep, keys, length, workers).add_to(block);
}

}  // namespace gx::kernel
