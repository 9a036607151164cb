// Files that no producer would write. tests/python/test_command.py reads those that JAX does.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "stablehlo/bytecode/cursor.h"
#include "stablehlo/read.h"
#include "support/errors.h"

namespace gx::stablehlo {
namespace {

using std::string;
using test::fails_with;
using testing::ElementsAre;

/// Each in the longest encoding: a zero byte, then all 64 bits.
string varints(std::initializer_list<std::uint64_t> values) {
  string bytes;
  for (const std::uint64_t& value : values) {
    bytes += '\0' + string(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  return bytes;
}

string section(char id, const string& bytes) { return id + varints({bytes.size()}) + bytes; }

/// `func @main(%x: tensor<2xf32>) { return %x }`, in parts that a test can spoil. It has format
/// version 1, where an op's attributes are one dictionary and its regions follow it directly.
struct File {
  enum String : std::uint8_t { vhlo, func_v1, return_v1, sym_name, main };
  std::vector<string> strings = {"vhlo", "func_v1", "return_v1", "sym_name", "main"};
  std::uint64_t version = 1;
  std::vector<string> attributes = {varints({6, 1, 1, 2}), varints({14, sym_name}),
                                    varints({14, main})};
  std::vector<string> types = {varints({20, 1, 2 << 1, 1}), varints({4})};
  string body = varints({1}) + '\x04' + varints({0, 1, 0});

  /// The function, up to its body's one op.
  static string function() {
    return varints({0}) + '\x11' + varints({0, 0, 1 << 1 | 1, 1, 1, 1 << 1 | 1, 1, 0, 0});
  }

  /// Gives the function a further attribute: the last that was added.
  void use_last_attribute() { attributes[0] = varints({6, 2, 1, 2, 2, attributes.size() - 1}); }

  string bytes() const {
    string lengths;
    string characters;
    for (const string& text : strings) {
      lengths.insert(0, varints({text.size() + 1}));
      characters += text + '\0';
    }
    string index = varints({attributes.size(), types.size(), 0, attributes.size() + types.size()});
    string entries;
    for (const auto& table : {attributes, types}) {
      for (const string& entry : table) {
        index += varints({entry.size() << 1 | 1});
        entries += entry;
      }
    }
    return string(bytecode_magic) + varints({version}) + "test" + '\0' +
           section(0, varints({strings.size()}) + lengths + characters) +
           section(1, varints({1, vhlo << 1, 0, 2, func_v1, return_v1})) + section(2, entries) +
           section(3, index) + section(4, varints({1 << 1}) + function() + body);
  }
};

template <class Spoil>
testing::AssertionResult is_refused(std::string_view cause, const Spoil& spoil) {
  File file;
  spoil(file);
  return fails_with(cause, [&] { read(file.bytes()); });
}

TEST(Bytecode, ReadsVarintsOfEveryLength) {
  for (int more = 0; more < 8; ++more) {
    const std::uint64_t value = (std::uint64_t{1} << (7 * more + 6)) + 1;
    const std::uint64_t encoded = (value << 1 | 1) << more;
    bytecode::Cursor in({reinterpret_cast<const char*>(&encoded), size_t(more) + 1}, "test");
    EXPECT_EQ(in.varint(), value);
    EXPECT_TRUE(in.at_end());
  }
}

TEST(Bytecode, GivesAFunction) {
  const Function main = *read(File().bytes()).find("main");
  EXPECT_THAT(map_each(main.result_types, &ValueType::text), ElementsAre("tensor<2xf32>"));
  EXPECT_EQ(main.body.operations[0].name, "func.return");
  EXPECT_EQ(main.body.operations[0].operands, main.body.arguments);
}

TEST(Bytecode, RefusesEveryTruncation) {
  const string bytes = File().bytes();
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_TRUE(fails_with("truncated", [&] { read_bytecode(bytes.substr(0, length)); }));
  }
}

TEST(Bytecode, NamesTheCauseOfAMistake) {
  EXPECT_TRUE(is_refused("version 7, from test, is newer", [](File& f) { f.version = 7; }));
  EXPECT_TRUE(is_refused("no string number 4", [](File& f) { f.strings.pop_back(); }));
  EXPECT_TRUE(is_refused("no type number 1", [](File& f) { f.types.pop_back(); }));
  EXPECT_TRUE(is_refused("type 99, from test", [](File& f) { f.types[1] = varints({99}); }));
  EXPECT_TRUE(is_refused("quantized", [](File& f) { f.types[1] = varints({24}); }));
  EXPECT_TRUE(is_refused("negative", [](File& f) { f.types[0] = varints({20, 1, 3, 1}); }));
  EXPECT_TRUE(is_refused("cannot hold", [](File& f) { f.types[0] = varints({20, 1ULL << 60}); }));
  EXPECT_TRUE(is_refused("no defined value number 1",
                         [](File& f) { f.body = varints({1}) + '\x04' + varints({0, 1, 1}); }));
  EXPECT_TRUE(is_refused("3 bytes cannot be the elements", [](File& f) {
    f.attributes.push_back(varints({15, 0, 3}) + "abc");
    f.use_last_attribute();
  }));
}

TEST(Bytecode, LimitsNesting) {
  constexpr std::string_view cause = "limit of 256 levels";
  EXPECT_TRUE(is_refused(cause, [](File& f) { f.types[0] = varints({23, 1, 0}); }));
  EXPECT_TRUE(is_refused(cause, [](File& f) {
    for (int i = 0; i < 1000; ++i) f.body.insert(0, File::function());
  }));
  // Each list holds the one before it, and is met when that one is already decoded.
  EXPECT_TRUE(is_refused(cause, [](File& f) {
    string all = varints({1, 1000});
    for (int i = 0; i < 1000; ++i) {
      all += varints({f.attributes.size()});
      f.attributes.push_back(varints({1, 1, f.attributes.size() - 1}));
    }
    f.attributes.push_back(all);
    f.use_last_attribute();
  }));
}

TEST(Bytecode, LimitsWhatSharedAttributesExpandTo) {
  EXPECT_TRUE(is_refused("expand to more than the limit", [](File& f) {
    for (size_t last = 2; last < 60; ++last) f.attributes.push_back(varints({1, 2, last, last}));
    f.use_last_attribute();
  }));
}

}  // namespace
}  // namespace gx::stablehlo
