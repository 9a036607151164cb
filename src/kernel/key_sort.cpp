#include "kernel/key_sort.h"

#include "kernel/rewrite.h"

// Only keys and positions move. The values are fetched at the end, from where they started.
namespace gx::kernel {
namespace {

constexpr int64_t max_ranked = 128;

/// An array in a new buffer.
class Column {
 public:
  Column(Block& block, DType dtype, Extent length)
      : buffer_(block.allocate(dtype, length)), dtype_(dtype) {}

  DType dtype() const { return dtype_; }
  Access at(Index i) const { return {buffer_, dtype_, i}; }
  Expr operator[](Index i) const { return load(at(i)); }
  Index index(Index i) const { return Index(cast(int64, load(at(i)))); }

 private:
  const Buffer* buffer_;
  DType dtype_;
};

/// Each key's place is the number of keys before it. That is quadratic, but all in vectors.
void rank(Block& block, const Column& keys, const Column& order, Index length) {
  const Axis own = new_axis(length);
  const Axis other = new_axis(length);
  const Index i = own.variable, j = other.variable;
  const Expr precedes = (keys[j] < keys[i]) | (equal(keys[j], keys[i]) & (j.expr() < i.expr()));
  const Expr count = Context::current().new_variable(int32);
  const Expr more = Context::current().new_variable(int32);
  block.add(
      Sweep{.axes = {own},
            .reduced_axes = {other},
            .reductions = {{count, more, count + more, like(count, 0), cast(int32, precedes)}},
            .finals = {{order.at(Index(cast(int64, count))), cast(order.dtype(), i.expr())}}});
}

/// From the lowest digit up. Each pass deals from one half of the columns into the other, and an
/// even number of passes ends in the first.
void radix_sort(Block& block, const Column& keys, const Column& order, Index length) {
  constexpr int digit_bits = 8;
  constexpr int64_t buckets = 1 << digit_bits;
  const Axis all = new_axis(length);
  block.add(Sweep{.axes = {all},
                  .stores = {{order.at(all.variable), cast(order.dtype(), all.variable.expr())}}});
  const Column next(block, order.dtype(), buckets);
  const Column total(block, order.dtype(), 1);
  const Expr zero = like(total[0], 0);

  block.loop(bit_width(keys.dtype()) / digit_bits, [&](Block& body, Index pass) {
    const Index from = pass % 2 * length;
    const Index to = length - from;
    const auto bucket_of = [&](Index i) {
      return Index(cast(
          int64, cast(uint8, keys[from + i] >> cast(keys.dtype(), (pass * digit_bits).expr()))));
    };
    const Axis each = new_axis(buckets);
    body.add(Sweep{.axes = {each}, .stores = {{next.at(each.variable), zero}}});
    body.loop(length, [&](Block& step, Index i) {
      step.assign({{next.at(bucket_of(i)), next[bucket_of(i)] + 1.0}});
    });
    body.assign({{total.at(0), zero}});
    body.loop(buckets, [&](Block& step, Index bucket) {
      step.assign({{next.at(bucket), total[0]}, {total.at(0), total[0] + next[bucket]}});
    });
    body.loop(length, [&](Block& step, Index i) {
      const Index place = to + next.index(bucket_of(i));
      step.assign({{keys.at(place), keys[from + i]},
                   {order.at(place), order[from + i]},
                   {next.at(bucket_of(i)), next[bucket_of(i)] + 1.0}});
    });
  });
}

}  // namespace

void key_sort(Block& block, const Sweep& row, Expr key, const Ordering& ordering) {
  if (itemsize(key.dtype()) == 1) key = cast(uint16, key);
  const Axis axis = row.reduced_axes[0];
  const Index length = axis.extent;
  const Column keys(block, key.dtype(), ordering.length * 2);
  const Column order(block, length.bounds().high <= INT32_MAX ? int32 : int64, ordering.length * 2);
  block.add(Sweep{.axes = {axis}, .stores = {{keys.at(axis.variable), key}}});

  const Expr is_short = length <= max_ranked;
  block.loop(Index(cast(int64, is_short)),
             [&](Block& body, Index) { rank(body, keys, order, min(length, max_ranked)); });
  block.loop(Index(cast(int64, ~is_short)),
             [&](Block& body, Index) { radix_sort(body, keys, order, length); });

  // What was folded away for the axis's bounds needs those bounds to hold of the position too.
  Rewriter source(axis.variable, min(max(order.index(axis.variable), 0), length - 1));
  Sweep output{.axes = {axis}, .stores = row.stores};
  for (Store& store : output.stores) store.value = source(store.value);
  block.add(std::move(output));
}

}  // namespace gx::kernel
