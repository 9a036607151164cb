#pragma once

#include <gradix/detail/callable.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gx {

/// The positions of the arguments that a jitted function may consume.
struct Donated {
  std::vector<int> arguments;
};

/// Lets a jitted function reuse these arguments' memory for its results. After the call, they and
/// their copies can no longer be used.
Donated donate(std::integral auto... arguments) { return {{static_cast<int>(arguments)...}}; }

namespace detail {

struct JitEntry;

/// The arguments of one call, flattened without allocating.
struct JitArguments : Structure {
  template <class... Args>
  explicit JitArguments(const Args&... args) {
    static char tag;
    types = &tag;
    ((walk(args, *this), ends.push_back(static_cast<int>(arrays.size()))), ...);
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): `walk` sees this very type.
  void array(const Array& leaf) { arrays.push_back(&leaf); }

  /// Stands for the C++ types of the arguments.
  const void* types;
  InlineVector<const Array*, 16> arrays;
  /// Where the arrays of each argument end.
  InlineVector<int, 8> ends;
};

struct JitResults {
  InlineVector<Array, 4> arrays;
  /// The function's result without its arrays.
  const void* skeleton = nullptr;
  /// Keeps the skeleton alive if the trace was good for this call only.
  std::shared_ptr<const JitEntry> owner;
};

/// Runs the user's function on tracers. It gives the result's arrays and skeleton.
using JitBody = std::function<std::pair<Arrays, std::shared_ptr<const void>>(const Arrays&)>;

/// The traces and the code of one jitted function, which its copies share.
class JitCache {
 public:
  explicit JitCache(Donated donated);

  void call(const JitArguments& arguments, const JitBody& body, JitResults& results) const;
  std::shared_ptr<const JitEntry> trace(const JitArguments& arguments, const JitBody& body) const;

 private:
  class Table;
  std::shared_ptr<Table> table_;
};

}  // namespace detail

/// A jitted function, traced for some arguments.
class Program {
 public:
  explicit Program(std::shared_ptr<const detail::JitEntry> entry) : entry_(std::move(entry)) {}

  /// Compiles it now, so that the first call need not.
  Program compile(Location at = Location::current()) const;
  /// The memory that a call needs besides its arguments and results.
  std::int64_t arena_bytes(Location at = Location::current()) const;
  /// The program at a stage of the compiler: "graph", "fused", "kernel", "vector" or "llvm".
  std::string text(std::string_view stage = "graph", Location at = Location::current()) const;

 private:
  std::shared_ptr<const detail::JitEntry> entry_;
};

template <class F>
class Jitted : public detail::Callable<Jitted<F>> {
 public:
  Jitted(F f, Donated donated, const Location& at)
      : detail::Callable<Jitted>(at), f_(std::move(f)), cache_(std::move(donated)) {}

  /// Traces the function for arguments like these, whose elements are not read.
  Program lower(const auto&... args) const {
    const detail::Site site(this->made_at_);
    const auto body = [&](const Arrays& leaves) { return run_traced(leaves, args...); };
    return Program(cache_.trace(detail::JitArguments(args...), std::ref(body)));
  }

  auto call(const auto&... args) const {
    using Output = detail::Lifted<decltype(detail::on_tuple(f_)(detail::pack(args...)))>;
    const auto body = [&](const Arrays& leaves) { return run_traced(leaves, args...); };
    detail::JitResults results;
    cache_.call(detail::JitArguments(args...), std::ref(body), results);
    return detail::with_leaves(*static_cast<const Output*>(results.skeleton),
                               std::move_iterator(results.arrays.begin()));
  }

 private:
  std::pair<Arrays, std::shared_ptr<const void>> run_traced(const Arrays& leaves,
                                                            const auto&... args) const {
    detail::Flattened flat(detail::on_tuple(f_), detail::pack(args...));
    Arrays outputs = flat(leaves);
    using Output = typename decltype(flat)::Output;
    return {std::move(outputs), std::make_shared<const Output>(detail::skeleton_of(flat.output()))};
  }

  F f_;
  detail::JitCache cache_;
};

/// `f`, traced and compiled once for each set of shapes, types and static values that it is called
/// with. Arrays that `f` captures are frozen into the program when it is traced.
template <class F>
Jitted<F> jit(F f, Donated donated = {}, Location at = Location::current()) {
  return {std::move(f), std::move(donated), at};
}

}  // namespace gx
