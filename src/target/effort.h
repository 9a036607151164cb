#pragma once

namespace gx {

/// How hard the code generator tries. Quick code takes about half as long to make and runs a few
/// times slower. Both compute the same values.
enum class Effort : bool { quick, full };

}  // namespace gx
