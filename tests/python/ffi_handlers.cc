// Handlers as a user of jax.ffi writes them, against the headers that jaxlib ships.

#include <algorithm>
#include <atomic>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

static ffi::Error run_affine(Floats x, ffi::Result<Floats> y, float scale, std::string_view mode,
                             ffi::Span<const int32_t> offsets) {
  if (mode != "add") return ffi::Error::InvalidArgument("unknown mode");
  for (size_t i = 0; i < x.element_count(); ++i) {
    y->typed_data()[i] = x.typed_data()[i] * scale + offsets[i];
  }
  return ffi::Error::Success();
}

static ffi::Error run_in_memory_order(Floats x, ffi::Result<Floats> y) {
  std::copy_n(x.typed_data(), x.element_count(), y->typed_data());
  return ffi::Error::Success();
}

static ffi::Error run_double_in_place(Floats x, ffi::Result<Floats> y) {
  if (x.typed_data() != y->typed_data()) return ffi::Error::Internal("not in place");
  std::for_each_n(y->typed_data(), y->element_count(), [](float& value) { value *= 2; });
  return ffi::Error::Success();
}

extern "C" {
std::atomic<int> live_states = 0;
}

struct Offset {
  explicit Offset(float value) : value(value) { ++live_states; }
  ~Offset() { --live_states; }
  static ffi::TypeId id;
  float value;
};

ffi::TypeId Offset::id = {};
extern "C" const void* offset_id() { return &Offset::id; }
extern "C" const void* offset_info() {
  static constexpr auto info = ffi::MakeTypeInfo<Offset>();
  return &info;
}

static ffi::ErrorOr<std::unique_ptr<Offset>> make_offset(float offset) {
  return std::make_unique<Offset>(offset);
}

static ffi::Future run_shift_later(Floats x, ffi::Result<Floats> y, Offset* once, Offset* per_run) {
  ffi::Promise promise;
  ffi::Future future(promise);
  std::thread([=]() mutable {
    if (once->value < 0) return promise.SetError(ffi::Error::InvalidArgument("negative offset"));
    for (size_t i = 0; i < x.element_count(); ++i) {
      y->typed_data()[i] = x.typed_data()[i] + once->value + per_run->value;
    }
    promise.SetAvailable();
  }).detach();
  return future;
}

static auto unary() { return ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>(); }

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    affine, run_affine,
    unary().Attr<float>("scale").Attr<std::string_view>("mode").Attr<ffi::Span<const int32_t>>(
        "offsets"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(shift_instantiate, make_offset,
                              ffi::Ffi::BindInstantiate().Attr<float>("offset"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(shift_prepare, make_offset,
                              ffi::Ffi::BindPrepare().Attr<float>("offset"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(shift_execute, run_shift_later,
                              unary().Ctx<ffi::State<Offset>>().Ctx<ffi::Prepared<Offset>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(in_memory_order, run_in_memory_order, unary());
XLA_FFI_DEFINE_HANDLER_SYMBOL(double_in_place, run_double_in_place, unary());
