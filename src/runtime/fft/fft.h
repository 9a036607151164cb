#pragma once

#include "runtime/external.h"

namespace gx::runtime::fft {

/// The target "fft": a discrete Fourier transform along the last `axes` axes, which is `inverse`
/// (and divided by the number of points) or not. If the operand of a forward transform or the
/// result of an inverse one is real, the other has the first n / 2 + 1 points of the last axis.
/// A complex array may also be passed as two real ones.
void transform(const Invocation& invocation);

/// The type of the transform of a signal that has an axis.
Type spectrum_of(Type signal);

}  // namespace gx::runtime::fft
