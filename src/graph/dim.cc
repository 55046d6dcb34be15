#include "graph/dim.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "graph/dim_expression.h"

namespace oarlock {
namespace {

// Nothing on overflow or division by zero.
std::optional<int64_t> apply(DimNode::Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto unless = [&](bool overflow) { return overflow ? std::nullopt : std::optional(result); };
  switch (op) {
    case DimNode::kAdd:
      return unless(__builtin_add_overflow(a, b, &result));
    case DimNode::kSubtract:
      return unless(__builtin_sub_overflow(a, b, &result));
    case DimNode::kMultiply:
      return unless(__builtin_mul_overflow(a, b, &result));
    case DimNode::kDivide:
      return b == 0 ? std::nullopt : std::optional(floor_div(a, b));
    case DimNode::kMin:
      return std::min(a, b);
    case DimNode::kMax:
      return std::max(a, b);
    case DimNode::kScale: {
      const float exact = static_cast<float>(a) * std::bit_cast<float>(static_cast<int32_t>(b));
      return std::abs(exact) < 0x1p62f ? std::optional(static_cast<int64_t>(exact)) : std::nullopt;
    }
    case DimNode::kSource:
      break;
  }
  return std::nullopt;
}

}  // namespace

// Just enough algebra that the same size, reached in two ways, is usually the same node. Guards settle the
// rest.
struct DimAlgebra {
  // coefficient * factors[0] * factors[1] ...
  struct Monomial {
    int64_t coefficient = 1;
    std::vector<DimNode*> factors;
  };

  static DimNode* node(Dim dim) { return dim.resolved().node_; }

  static Dims sources(const Symbols& symbols) {
    Dims dims;
    for (const DimSource& source : symbols.sources_) {
      dims.push_back(
          Dim(*symbols.interned_.at({DimNode::kSource, source.kind, source.input, source.index, 0})));
    }
    return dims;
  }

  static Dim make(DimNode::Op op, Dim a, Dim b) {
    a = a.resolved();
    b = b.resolved();
    const std::optional<int64_t> hint = apply(op, a.hint(), b.hint());
    if (!hint && op == DimNode::kDivide) fail("a size of {} is divided by zero", a);
    if (!hint) fail("a size computed from {} and {} does not fit 64 bits", a, b);
    if (a.node_ == nullptr && b.node_ == nullptr) return *hint;
    return intern(*(a.node_ != nullptr ? a : b).node_->owner, op, a, b, *hint);
  }

  static Dim intern(Symbols& symbols, DimNode::Op op, Dim a, Dim b, int64_t hint) {
    const auto index = [](Dim dim) { return dim.node_ != nullptr ? dim.node_->index : -1; };
    DimNode*& place = symbols.interned_[{op, index(a), a.constant_, index(b), b.constant_}];
    if (place == nullptr) {
      symbols.nodes_.push_back(
          {&symbols, static_cast<int>(symbols.nodes_.size()), op, a, b, hint, std::nullopt});
      place = &symbols.nodes_.back();
    }
    return Dim(*place);
  }

  // dim = first + second
  static std::pair<Dim, int64_t> split_offset(Dim dim) {
    const DimNode* sum = node(dim);
    if (sum == nullptr) return {0, dim.hint()};
    if (sum->op == DimNode::kAdd && node(sum->b) == nullptr) return {sum->a, sum->b.hint()};
    return {dim, 0};
  }

  static Dim add(DimNode::Op op, Dim a, Dim b) {
    auto [left, left_offset] = split_offset(a);
    auto [right, right_offset] = split_offset(b);
    const Dim offset = make(op, left_offset, right_offset);
    Dim rest = left;
    if (op == DimNode::kSubtract && same(left, right)) {
      rest = 0;
    } else if (op == DimNode::kAdd && left.is(0)) {
      rest = right;
    } else if (!right.is(0)) {
      rest = make(op, left, right);
    }
    return offset.is(0) ? rest : make(DimNode::kAdd, rest, offset);
  }

  static void factorize(Dim dim, Monomial& into) {
    // Squaring doubles the factors, so a long product stays whole.
    constexpr size_t kMaxFactors = 4 * kMaxRank;
    DimNode* factor = node(dim);
    if (factor == nullptr) {
      into.coefficient = checked_multiply(into.coefficient, dim.hint());
    } else if (factor->op == DimNode::kMultiply && into.factors.size() < kMaxFactors) {
      factorize(factor->b, into);
      factorize(factor->a, into);
    } else {
      into.factors.push_back(factor);
    }
  }

  static Monomial factorize(std::span<const Dim> dims) {
    Monomial result;
    for (const Dim dim : dims) factorize(dim, result);
    return result;
  }

  static Dim multiply_out(Monomial monomial) {
    if (monomial.coefficient == 0 || monomial.factors.empty()) return monomial.coefficient;
    std::ranges::sort(monomial.factors, {}, &DimNode::index);
    Dim result(*monomial.factors[0]);
    for (DimNode* factor : std::span(monomial.factors).subspan(1)) {
      result = make(DimNode::kMultiply, result, Dim(*factor));
    }
    return monomial.coefficient == 1 ? result : make(DimNode::kMultiply, result, monomial.coefficient);
  }

  static Dim divide(Monomial above, Monomial below) {
    std::erase_if(below.factors, [&](DimNode* factor) {
      const auto twin = std::ranges::find(above.factors, factor);
      if (twin == above.factors.end() || Dim(*factor) == 0) return false;
      above.factors.erase(twin);
      return true;
    });
    if (above.coefficient > 0 && below.coefficient > 0) {
      const int64_t common = std::gcd(above.coefficient, below.coefficient);
      above.coefficient /= common;
      below.coefficient /= common;
    }
    const Dim dividend = multiply_out(std::move(above));
    const Dim divisor = multiply_out(std::move(below));
    return divisor.is(1) ? dividend : make(DimNode::kDivide, dividend, divisor);
  }

  static bool guard(Symbols::Guard::Relation relation, Dim a, Dim b, bool holds) {
    a = a.resolved();
    b = b.resolved();
    // The younger expression is the one that gives way to the other.
    const auto age = [](Dim dim) { return dim.node_ != nullptr ? dim.node_->index : -1; };
    DimNode* younger = (age(a) > age(b) ? a : b).node_;
    if (younger == nullptr || a.node_ == b.node_) return holds;
    younger->owner->guards_.push_back({relation, a, b, holds});
    if (relation == Symbols::Guard::kEqual && holds) younger->equal_to = younger == a.node_ ? b : a;
    return holds;
  }

  static bool equal(Dim a, Dim b) { return guard(Symbols::Guard::kEqual, a, b, a.hint() == b.hint()); }
  static bool less(Dim a, Dim b) { return guard(Symbols::Guard::kLess, a, b, a.hint() < b.hint()); }
};

const DimNode* expression_of(Dim dim) { return DimAlgebra::node(dim); }
Dims source_dims(const Symbols& symbols) { return DimAlgebra::sources(symbols); }

Dim Dim::resolved() const {
  Dim dim = *this;
  while (dim.node_ != nullptr && dim.node_->equal_to) dim = *dim.node_->equal_to;
  return dim;
}

std::optional<int64_t> Dim::constant() const {
  const Dim dim = resolved();
  return dim.node_ == nullptr ? std::optional(dim.constant_) : std::nullopt;
}

int64_t Dim::hint() const { return node_ != nullptr ? node_->hint : constant_; }

int64_t Dim::pin() const {
  DimAlgebra::equal(*this, hint());
  return hint();
}

Dim operator+(Dim a, Dim b) { return DimAlgebra::add(DimNode::kAdd, a, b); }
Dim operator-(Dim a, Dim b) { return DimAlgebra::add(DimNode::kSubtract, a, b); }
Dim operator-(Dim a) { return Dim(0) - a; }
Dim operator*(Dim a, Dim b) { return product(std::array{a, b}); }
Dim operator/(Dim a, Dim b) { return quotient({&a, 1}, {&b, 1}); }
Dim operator%(Dim a, Dim b) { return a - a / b * b; }
Dim ceil_div(Dim a, Dim b) { return (a + b - 1) / b; }
Dim min(Dim a, Dim b) { return same(a, b) ? a : DimAlgebra::make(DimNode::kMin, a, b); }
Dim max(Dim a, Dim b) { return same(a, b) ? a : DimAlgebra::make(DimNode::kMax, a, b); }

Dim scaled(Dim extent, float scale) {
  const bool whole = scale == std::trunc(scale) && std::abs(scale) <= 1024;
  if (whole) return extent * static_cast<int64_t>(scale);
  return DimAlgebra::make(DimNode::kScale, extent, std::bit_cast<int32_t>(scale));
}

Dim product(std::span<const Dim> dims) { return DimAlgebra::multiply_out(DimAlgebra::factorize(dims)); }

Dim quotient(std::span<const Dim> above, std::span<const Dim> below) {
  return DimAlgebra::divide(DimAlgebra::factorize(above), DimAlgebra::factorize(below));
}

bool operator==(Dim a, Dim b) { return DimAlgebra::equal(a, b); }
bool operator<(Dim a, Dim b) { return DimAlgebra::less(a, b); }

bool same(Dim a, Dim b) { return a.hint() == b.hint() && DimAlgebra::node(a) == DimAlgebra::node(b); }

bool same(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return same(x, y); });
}

Dims to_dims(std::span<const int64_t> shape) { return {shape.begin(), shape.end()}; }

Shape hints(std::span<const Dim> dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::hint);
  return shape;
}

Shape pin(std::span<const Dim> dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::pin);
  return shape;
}

bool all_constant(std::span<const Dim> dims) {
  return std::ranges::all_of(dims, [](Dim dim) { return dim.constant().has_value(); });
}

std::string to_text(Dim dim) { return to_text(dim.hint()); }

int64_t DimSource::read(const Tensor& tensor) const {
  if (kind == kExtent) return tensor.shape()[index];
  // A guard on the tensor's shape rejects the run in which the element is missing.
  if (index >= tensor.size()) return 0;
  int64_t value = 0;
  convert_elements(tensor.bytes() + index * size_of(tensor.dtype()), tensor.dtype(), &value,
                   kind == kElement ? DType::kInt64 : DType::kFloat64, 1);
  return value;
}

Shape Extents::operator()(std::span<const Dim> dims) const {
  Shape shape(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) shape[axis] = (*this)(dims[axis]);
  return shape;
}

Dim Symbols::symbol(DimSource source, int64_t hint) {
  DimNode*& place = interned_[{DimNode::kSource, source.kind, source.input, source.index, 0}];
  if (place == nullptr) {
    nodes_.push_back({this, static_cast<int>(nodes_.size()), DimNode::kSource, std::ssize(sources_), 0, hint,
                      std::nullopt});
    sources_.push_back(source);
    place = &nodes_.back();
  }
  return Dim(*place);
}

bool Symbols::evaluate(std::span<const int64_t> source_values, Extents& extents) const {
  extents.values_.resize(nodes_.size());
  for (const DimNode& node : nodes_) {
    const std::optional<int64_t> value = node.op == DimNode::kSource
                                             ? source_values[node.a.constant_]
                                             : apply(node.op, extents(node.a), extents(node.b));
    if (!value) return false;
    extents.values_[node.index] = *value;
  }
  return std::ranges::all_of(guards_, [&](const Guard& guard) {
    const int64_t a = extents(guard.a);
    const int64_t b = extents(guard.b);
    return (guard.relation == Guard::kEqual ? a == b : a < b) == guard.holds;
  });
}

}  // namespace oarlock
