#include "pjrt/failure.h"

#include <new>

#include "base/error.h"

namespace gx::pjrt {
namespace {

constexpr c::FailureMethods failure_methods = {
    .struct_size = sizeof(c::FailureMethods),
    .instance_size = sizeof(void*),
    .destroy = [](Failure* failure) { delete failure; },
    .message =
        [](const Failure* failure, const char** data, size_t* size) {
          *data = failure->message.data();
          *size = failure->message.size();
        },
    .code = [](const Failure* failure) { return failure->code; },
    .for_each_payload = [](const Failure*, void*, void*) {},
};

}  // namespace

Failure::Failure(c::Code code, std::string message)
    : methods(&failure_methods), code(code), message(std::move(message)) {}

Failure::Failure(c::Code code, const std::exception& error) : Failure(code, error.what()) {
  if (message.starts_with("allocate:") || dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    this->code = c::Code::resource_exhausted;
  } else if (dynamic_cast<const Error*>(&error) == nullptr) {
    this->code = c::Code::internal;
  }
}

}  // namespace gx::pjrt
