#pragma once

#include <cstddef>
#include <unordered_map>
#include <utility>

namespace gx {

/// A map that keeps at least the `Capacity` keys used last, and at most twice as many.
template <class Key, class Value, std::size_t Capacity>
class RecentCache {
 public:
  /// The key's value, made if need be. The reference lasts until the next call.
  template <class Make>
  const Value& get(const Key& key, const Make& make) {
    if (const auto found = young_.find(key); found != young_.end()) return found->second;
    auto survivor = old_.extract(key);
    Value value = survivor ? std::move(survivor.mapped()) : make();
    if (young_.size() == Capacity) old_ = std::exchange(young_, {});
    return young_.emplace(key, std::move(value)).first->second;
  }

 private:
  struct Hash {
    std::size_t operator()(const Key& key) const { return key.hash(); }
  };

  std::unordered_map<Key, Value, Hash> young_;
  std::unordered_map<Key, Value, Hash> old_;
};

}  // namespace gx
