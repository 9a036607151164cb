// Handlers as a user of jax.ffi writes them, against the headers that jaxlib ships.

#include <algorithm>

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

static auto unary() { return ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>(); }

XLA_FFI_DEFINE_HANDLER_SYMBOL(affine, run_affine,
                              unary()
                                  .Attr<float>("scale")
                                  .Attr<std::string_view>("mode")
                                  .Attr<ffi::Span<const int32_t>>("offsets"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(in_memory_order, run_in_memory_order, unary());
XLA_FFI_DEFINE_HANDLER_SYMBOL(double_in_place, run_double_in_place, unary());
