#include "stablehlo/module.h"

#include <fmt/format.h>

#include <cstring>
#include <variant>

#include "ir/scalar.h"

namespace gx::stablehlo {
namespace {

constexpr std::string_view subject = "StableHLO";

/// A list of integers describes axes or devices; a longer one can only be a mistake.
constexpr int64_t max_integers = 1 << 20;

int64_t integer_at(const ir::Literal& literal, int64_t index) {
  const DType dtype = literal.type().dtype;
  require(!is_inexact(dtype), subject, "expected an integer in an attribute, not {}", dtype);
  return static_cast<int64_t>(ir::load(literal, index).bits());
}

}  // namespace

Type ValueType::array_type() const {
  require(kind == Kind::tensor && is_static(), subject, "expected a static tensor, not {}", text());
  return {dtype, Extents(shape.begin(), shape.end())};
}

std::string ValueType::text() const {
  if (kind == Kind::token) return "!stablehlo.token";
  if (kind == Kind::tuple) {
    return fmt::format("tuple<{}>", fmt::join(map_each(members, &ValueType::text), ", "));
  }
  std::string axes;
  for (const int64_t size : shape) axes += size == dynamic_size ? "?x" : fmt::format("{}x", size);
  return fmt::format("tensor<{}{}>", axes, stablehlo_name(dtype));
}

ir::Literal Elements::expand() const {
  if (!is_splat()) return stored;
  ir::Literal all(type);
  const int64_t bytes = type.bytes().value();
  const int item = itemsize(type.dtype);
  for (int64_t at = 0; at < bytes; at += item) std::memcpy(all.data() + at, stored.data(), item);
  return all;
}

struct Attribute::Content {
  std::variant<ir::Literal, std::string, Elements, List, Attributes> value;
};

Attribute::Attribute(bool value) : Attribute(typed(ir::Literal::integer(bool_, value ? 1 : 0))) {}
Attribute::Attribute(int64_t value) : Attribute(typed(ir::Literal::integer(int64, value))) {}
Attribute::Attribute(double value) : Attribute(typed(ir::Literal::scalar(float64, value))) {}
Attribute::Attribute(std::string value) : content_(std::make_shared<Content>(std::move(value))) {}
Attribute::Attribute(Elements value) : content_(std::make_shared<Content>(std::move(value))) {}
Attribute::Attribute(List value) : content_(std::make_shared<Content>(std::move(value))) {}
Attribute::Attribute(Attributes value) : content_(std::make_shared<Content>(std::move(value))) {}

Attribute Attribute::typed(ir::Literal scalar) {
  Attribute attribute;
  attribute.content_ = std::make_shared<Content>(std::move(scalar));
  return attribute;
}

template <class T>
const T& Attribute::get(std::string_view kind) const {
  const T* value = content_ ? std::get_if<T>(&content_->value) : nullptr;
  if (value == nullptr) fail(subject, "expected an attribute that is {}", kind);
  return *value;
}

bool Attribute::is_string() const {
  return content_ && std::holds_alternative<std::string>(content_->value);
}
bool Attribute::is_list() const {
  return content_ && std::holds_alternative<List>(content_->value);
}
bool Attribute::is_dictionary() const {
  return content_ && std::holds_alternative<Attributes>(content_->value);
}
bool Attribute::is_elements() const {
  return content_ && std::holds_alternative<Elements>(content_->value);
}
bool Attribute::is_number() const {
  return content_ && std::holds_alternative<ir::Literal>(content_->value);
}

bool Attribute::boolean() const { return integer() != 0; }
int64_t Attribute::integer() const { return integer_at(scalar(), 0); }
double Attribute::real() const { return ir::load(scalar()).to(float64).real(); }
const ir::Literal& Attribute::scalar() const { return get<ir::Literal>("a number"); }
const std::string& Attribute::string() const { return get<std::string>("a string"); }
const Elements& Attribute::elements() const { return get<Elements>("a tensor"); }
const Attribute::List& Attribute::list() const { return get<List>("a list"); }
const Attributes& Attribute::dictionary() const { return get<Attributes>("a dictionary"); }

std::vector<int64_t> Attribute::integers() const {
  if (is_list()) {
    std::vector<int64_t> values;
    for (const Attribute& item : list()) {
      append(values, item.is_list() ? item.integers() : std::vector{item.integer()});
    }
    return values;
  }
  const auto& tensor = get<Elements>("a list of integers");
  const int64_t count = tensor.type.size().value();
  require(count <= max_integers, subject, "a list of {} integers is too long", count);
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = integer_at(tensor.stored, tensor.is_splat() ? 0 : i);
  }
  return values;
}

void Attributes::add(std::string name, Attribute value) {
  entries_.emplace_back(std::move(name), std::move(value));
}

const Attribute* Attributes::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

const Attribute& Attributes::at(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) fail(subject, "the attribute `{}` is missing", name);
  return *attribute;
}

int64_t Attributes::integer_or(std::string_view name, int64_t absent) const {
  return contains(name) ? at(name).integer() : absent;
}

bool Attributes::boolean_or(std::string_view name, bool absent) const {
  return contains(name) ? at(name).boolean() : absent;
}

std::string Attributes::string_or(std::string_view name, std::string_view absent) const {
  return contains(name) ? at(name).string() : std::string(absent);
}

std::vector<int64_t> Attributes::integers_or_empty(std::string_view name) const {
  return contains(name) ? at(name).integers() : std::vector<int64_t>{};
}

std::string Origin::text() const { return file ? fmt::format("{}:{}", *file, line) : ""; }

const Function* Module::find(std::string_view function) const {
  const auto found = std::ranges::find(functions, function, &Function::name);
  return found == functions.end() ? nullptr : &*found;
}

}  // namespace gx::stablehlo
