#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The wire format of protocol buffers. A few small messages do not justify the library, of which
// jaxlib has its own copy in the process.
namespace gx::pjrt {

class Message {
 public:
  /// It points into `bytes`. Throws an Error if they are malformed.
  explicit Message(std::string_view bytes);

  /// The last value of a field; zero or empty if there is none.
  std::uint64_t integer(int field) const;
  std::string_view bytes(int field) const;
  std::vector<std::string_view> repeated_bytes(int field) const;

 private:
  struct Field {
    std::uint64_t number;
    std::uint64_t integer;
    std::string_view bytes;
  };
  std::vector<Field> fields_;
};

void append_field(std::string& message, int field, std::string_view bytes);
void append_field(std::string& message, int field, std::int64_t integer);

}  // namespace gx::pjrt
