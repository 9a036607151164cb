#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>

#include "base/error.h"
#include "base/type.h"

// Functions that compiled code calls by name: factorizations, callbacks, assertions.
namespace gx::runtime {

class ThreadPool;

/// One such call in a program, as plain data. A string attribute may hold any bytes.
struct ExternalCall {
  using Attribute = std::variant<int64_t, std::string>;
  using Attributes = std::map<std::string, Attribute, std::less<>>;

  std::string target;
  Attributes attributes;
  Types operands;
  Types results;
  bool operator==(const ExternalCall&) const = default;

  /// Each throws an Error unless there is such an attribute.
  int64_t integer(std::string_view name) const;
  const std::string& string(std::string_view name) const;
  void map_extents(const std::function<Extent(Extent)>& f);
};

/// What a target is given each time. The extents in `call` are constants. Arrays are row-major;
/// the results overlap nothing and are not initialized.
struct Invocation {
  const ExternalCall& call;
  std::span<const void* const> operands;
  std::span<void* const> results;
  ThreadPool& pool;
  /// That of the `Caller`.
  void* context = nullptr;
};

/// It runs on the thread that runs the program, and stops the program by throwing.
using Target = std::function<void(const Invocation&)>;

/// A name keeps its first target for as long as the process lives.
void register_target(const std::string& name, Target target);
/// Throws an Error if there is none.
const Target& find_target(std::string_view name);

}  // namespace gx::runtime
