// Factorizations and Fourier transforms, which are calls of the runtime's targets.

#include <cmath>

#include "ir/build.h"
#include "ir/checks.h"
#include "ir/scalar.h"
#include "runtime/fft/fft.h"
#include "runtime/linalg/routines.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;
using Settings = runtime::ExternalCall::Attributes;
using runtime::linalg::Routine;

/// Calls a routine, in float32 for any smaller float.
Values call_routine(std::string_view name, const Values& operands, const Types& results,
                    const Settings& settings = {}) {
  const auto widen = [](const Type& x) { return is_small_float(x.dtype) ? x.with(float32) : x; };
  const Values wide =
      map_each(operands, [&](Value x) { return convert(x, widen(x.type()).dtype); });
  const Values given = call_target(std::string(name), wide, map_each(results, widen), settings);
  require(!given.empty(), name, "needs results");
  std::ranges::find(runtime::linalg::routines(), name, &Routine::name)
      ->check(given[0].node->op.as<External>()->call);
  return map_each(given, [&](Value x) { return convert(x, results[x.index].dtype); });
}

int64_t letter(bool condition, char if_so, char if_not) { return condition ? if_so : if_not; }

/// The other triangle is zero, and the factor of a matrix that is not positive definite is NaN.
Values cholesky(const SourceOp& op) {
  const Type type = op.operand(0).type();
  require(type.rank() >= 2, op.name, "{} is not a matrix", type);
  const bool lower = op.attributes.boolean_or("lower", false);
  const Axes batch = axis_range(0, type.rank() - 2);
  const Values factored =
      call_routine("potrf", op.operands, {type, {int32, pick(type.shape, batch)}},
                   {{"uplo", letter(lower, 'L', 'U')}, {"triangle_only", 1}});
  const Value info = broadcast(factored[1], type.shape, batch);
  const Value nans = full(type.with(real_type(type.dtype)), NAN);
  const Value factor =
      select(compare(Comparison::eq, info, full_like(info, 0)), factored[0],
             is_complex(type.dtype) ? binary(BinaryKind::complex, nans, nans) : nans);
  const Value in_triangle =
      compare(lower ? Comparison::ge : Comparison::le, emit(Iota{info.type(), type.rank() - 2}),
              emit(Iota{info.type(), type.rank() - 1}));
  return {select(in_triangle, factor, zeros(type))};
}

Values triangular_solve(const SourceOp& op) {
  const auto flag = [&](std::string_view name) { return op.attributes.boolean_or(name, false); };
  const std::string transposition = op.attributes.at("transpose_a").string();
  require(
      transposition == "NO_TRANSPOSE" || transposition == "TRANSPOSE" || transposition == "ADJOINT",
      op.name, "transpose_a cannot be {}", transposition);
  return call_routine("trsm", op.operands, {op.operand(1).type()},
                      {{"side", letter(flag("left_side"), 'L', 'R')},
                       {"uplo", letter(flag("lower"), 'L', 'U')},
                       {"diag", letter(flag("unit_diagonal"), 'U', 'N')},
                       {"trans_x", letter(transposition == "ADJOINT", 'C', transposition[0])}});
}

/// The program declares singular vectors that it does not want, which may be far larger than the
/// matrix. They get no memory.
Values singular_values(std::string_view name, const Values& operands, const Types& declared,
                       const Settings& settings) {
  constexpr int left = 2, right = 3;
  Types types = declared;
  require(types[left].rank() >= 2 && types[right].rank() >= 2, name, "cannot give {}",
          listed(types));
  types[left].shape.end()[-1] = types[right].shape.end()[-2] = 0;
  Values results = call_routine(name, operands, types, settings);
  for (const int vectors : {left, right}) results[vectors] = zeros(declared[vectors]);
  return results;
}

/// A custom call that has the routine's operands, results and attributes.
Translate as_routine(std::string_view name) {
  return [name](const SourceOp& op) {
    Settings settings;
    for (const auto& [setting, value] : op.configuration()) {
      if (value.is_number()) settings[setting] = load(value.scalar()).index();
    }
    const Types results = map_each(op.result_types, &ValueType::array_type);
    const bool lacks_vectors = name.starts_with("ges") && results.size() == 5 &&
                               contains(settings, Settings::value_type("mode", int64_t{'N'}));
    return lacks_vectors ? singular_values(name, op.operands, results, settings)
                         : call_routine(name, op.operands, results, settings);
  };
}

Values fft(const SourceOp& op) {
  const Value x = op.operand(0);
  const std::string& kind = op.attributes.at("fft_type").string();
  const std::vector<int64_t> lengths = op.attributes.at("fft_length").integers();
  const bool inverse = kind == "IFFT" || kind == "IRFFT";
  require(inverse || kind == "FFT" || kind == "RFFT", op.name, "fft_type cannot be {}", kind);
  require(!lengths.empty() && std::ssize(lengths) <= x.rank(), op.name,
          "cannot transform {} axes of {}", lengths.size(), x.type());
  const DType part = real_type(x.dtype());
  require((part == float32 || part == float64) && is_complex(x.dtype()) == (kind != "RFFT"),
          op.name, "{} cannot take {}", kind, x.type());

  Type signal = x.type().with(kind == "IRFFT" ? part : x.dtype());
  std::ranges::copy(lengths, signal.shape.end() - std::ssize(lengths));
  require_valid(op.name, signal);
  const Type spectrum = runtime::fft::spectrum_of(signal);
  if (signal.size() == 0) return {zeros(op.result_type())};
  require(x.type() == (inverse ? spectrum : signal), op.name, "{} does not have the lengths {}",
          x.type(), listed(lengths));
  return call_target("fft", {x}, {inverse ? signal : spectrum},
                     {{"axes", std::ssize(lengths)}, {"inverse", int64_t{inverse}}});
}

/// jaxlib's name for a routine on the element type s, d, c or z.
std::string jaxlib_name(std::string_view routine, char type) {
  const bool is_complex = type == 'c' || type == 'z';
  std::string name(routine);
  if (is_complex && name.starts_with("sy")) name.replace(0, 2, "he");
  if (is_complex && name.starts_with("or")) name.replace(0, 2, "un");
  return fmt::format("lapack_{}{}_ffi", type, name);
}

}  // namespace

Translations linalg_translations() {
  Translations all = {
      {"stablehlo.cholesky", 1, cholesky},
      {"stablehlo.triangular_solve", 2, triangular_solve},
      {"stablehlo.fft", 1, fft},
      {"LuDecomposition", 1, as_routine("lu")},
      {"Qr", 1, as_routine("geqrf")},
      {"ProductOfElementaryHouseholderReflectors", 2, as_routine("orgqr")},
      {"tridiagonal_solve_perturbed_ffi", 4, as_routine("gtsv_perturbed")},
  };
  for (const Routine& routine : runtime::linalg::routines()) {
    for (const char type : {'s', 'd', 'c', 'z'}) {
      all.push_back({jaxlib_name(routine.name, type), variadic, as_routine(routine.name)});
    }
  }
  return all;
}

}  // namespace gx::stablehlo
