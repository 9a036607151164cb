#include "kernel/merge_sort.h"

#include "kernel/rewrite.h"

namespace gx::kernel {
namespace {

/// A bottom-up merge sort of one row, whose steps select rather than branch.
class MergeSort {
 public:
  MergeSort(Block& block, const Sweep& row, const Ordering& ordering)
      : ordering_(ordering), length_(ordering.length) {
    // Each pass merges from one half of a buffer into the other.
    for (const Store& store : row.stores) {
      columns_.push_back(
          {block.allocate(store.value.dtype(), ordering.length * 2), store.value.dtype()});
    }
    const Access run{block.allocate(int64, 1), int64};
    const Access source{block.allocate(int64, 1), int64};
    const Index run_length(load(run));
    const Index from(load(source));

    const Axis axis = row.reduced_axes[0];
    block.add(
        Sweep{.axes = {axis}, .stores = write(axis.variable, map_each(row.stores, &Store::value))});
    block.assign({{run, Index(1).expr()}, {source, Index(0).expr()}});

    While passes{.condition = run_length < length_};
    passes.body.loop(ceil_div(length_, run_length * 2), [&](Block& body, Index pair) {
      merge(body, from, pair * run_length * 2, run_length);
    });
    passes.body.assign({{run, (run_length * 2).expr()}, {source, (length_ - from).expr()}});
    block.add(std::move(passes));

    Sweep output{.axes = {axis}, .stores = row.stores};
    const Exprs sorted = read(from + axis.variable);
    for (size_t i = 0; i < sorted.size(); ++i) output.stores[i].value = sorted[i];
    block.add(std::move(output));
  }

 private:
  Exprs read(Index at) const {
    return map_each(columns_,
                    [&](const Access& column) { return load({column.buffer, column.dtype, at}); });
  }

  std::vector<Store> write(Index at, const Exprs& tuple) const {
    std::vector<Store> stores;
    for (size_t i = 0; i < tuple.size(); ++i) {
      stores.push_back({{columns_[i].buffer, columns_[i].dtype, at}, tuple[i]});
    }
    return stores;
  }

  Expr before(const Exprs& a, const Exprs& b) const {
    Rewriter bind;
    for (size_t i = 0; i < a.size(); ++i) {
      bind.replace(ordering_.first[i], a[i]);
      bind.replace(ordering_.second[i], b[i]);
    }
    return bind(ordering_.before);
  }

  void merge(Block& block, Index from, Index start, Index run_length) const {
    const Index middle = min(start + run_length, length_);
    const Index end = min(start + run_length * 2, length_);
    const Access left_cursor{block.allocate(int64, 1), int64};
    const Index left(load(left_cursor));
    block.assign({{left_cursor, start.expr()}});
    block.loop(end - start, [&](Block& body, Index step) {
      const Index right = middle + step - (left - start);
      const Exprs a = read(from + min(left, end - 1));
      const Exprs b = read(from + min(right, end - 1));
      // A tie takes the left tuple, which makes the sort stable.
      const Expr take_right = (middle <= left) | ((right < end) & before(b, a));
      Exprs taken;
      for (size_t i = 0; i < a.size(); ++i) taken.push_back(select(take_right, b[i], a[i]));
      std::vector<Store> stores = write(length_ - from + start + step, taken);
      stores.push_back({left_cursor, left.expr() + cast(int64, ~take_right)});
      body.assign(std::move(stores));
    });
  }

  const Ordering& ordering_;
  Index length_;
  std::vector<Access> columns_;
};

}  // namespace

void merge_sort(Block& block, const Sweep& row, const Ordering& ordering) {
  const MergeSort sorted(block, row, ordering);
}

}  // namespace gx::kernel
