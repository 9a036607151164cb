#include "base/error.h"

#include <string>

namespace gx {

void throw_error(std::string_view op, fmt::string_view format, fmt::format_args args) {
  std::string message = fmt::format("{}: {}", op, fmt::vformat(format, args));
  if (const Location& site = CallSite::current(); site.line() != 0) {
    message += fmt::format(" (at {}:{})", site.file_name(), site.line());
  }
  throw Error(message);
}

}  // namespace gx
