// Extents that need not be known until a run.
//
// A Dim is a constant or an expression over the inputs' extents and small integer values. It always has a
// hint: its value in the run in hand. Comparing two Dims answers from the hints and records a guard, so code
// may branch on shapes freely; a later run that breaks a guard compiles another variant. Arithmetic, min and
// max record nothing.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace oarlock {

struct DimNode;

class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  // The value, if it is the same in every run of this variant.
  std::optional<int64_t> constant() const;
  bool is(int64_t value) const { return constant() == value; }

  // For messages and for choices that cannot change a result.
  int64_t hint() const;

  // The value, under a guard: each other value will compile a variant of its own. Avoid it for batch sizes,
  // picture sizes and sequence lengths.
  int64_t pin() const;

 private:
  friend class Symbols;
  friend class Extents;
  friend struct DimAlgebra;

  explicit Dim(DimNode& node) : node_(&node) {}

  // The simplest Dim that guards have shown this one to equal.
  Dim resolved() const;

  DimNode* node_ = nullptr;
  int64_t constant_ = 0;
};

using Dims = std::vector<Dim>;

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim operator/(Dim a, Dim b);  // Rounds down.
Dim operator%(Dim a, Dim b);  // Has the divisor's sign.
Dim ceil_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);

// extent * scale in float32, truncated.
Dim scaled(Dim extent, float scale);

Dim product(std::span<const Dim> dims);

// product(above) / product(below), with common factors cancelled.
Dim quotient(std::span<const Dim> above, std::span<const Dim> below);

// These record guards.
bool operator==(Dim a, Dim b);
bool operator<(Dim a, Dim b);
inline bool operator>(Dim a, Dim b) { return b < a; }
inline bool operator<=(Dim a, Dim b) { return !(b < a); }
inline bool operator>=(Dim a, Dim b) { return !(a < b); }

// Whether they are already known to be equal. No guard.
bool same(Dim a, Dim b);
bool same(std::span<const Dim> a, std::span<const Dim> b);

Dims to_dims(std::span<const int64_t> shape);
Shape hints(std::span<const Dim> dims);
Shape pin(std::span<const Dim> dims);
bool all_constant(std::span<const Dim> dims);

// The hint.
std::string to_text(Dim dim);

// A number that a run supplies.
struct DimSource {
  enum Kind : uint8_t { kExtent, kElement, kElementBits };  // Bits are those of the element as a double.
  Kind kind = kExtent;
  int input = 0;
  int64_t index = 0;

  int64_t read(const Tensor& tensor) const;
};

struct DimNode {
  enum Op : uint8_t { kSource, kAdd, kSubtract, kMultiply, kDivide, kMin, kMax, kScale };

  class Symbols* owner;
  int index;
  Op op;
  Dim a, b;  // For kSource, `a` is the place in Symbols::sources().
  int64_t hint;
  std::optional<Dim> equal_to;
};

// The value of every Dim in one run. A new one gives the hints, which is right for constants.
class Extents {
 public:
  int64_t operator()(Dim dim) const {
    if (dim.node_ == nullptr) return dim.constant_;
    return values_.empty() ? dim.node_->hint : values_[dim.node_->index];
  }
  Shape operator()(std::span<const Dim> dims) const;

 private:
  friend class Symbols;
  std::vector<int64_t> values_;
};

// The expressions and guards of one variant: a small integer program. It must outlive its Dims.
class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  Dim symbol(DimSource source, int64_t hint);
  const std::vector<DimSource>& sources() const { return sources_; }

  // From the value of each source. False if a guard fails or the arithmetic overflows.
  bool evaluate(std::span<const int64_t> source_values, Extents& extents) const;

 private:
  friend struct DimAlgebra;

  struct Guard {
    enum Relation : uint8_t { kEqual, kLess };
    Relation relation;
    Dim a, b;
    bool holds;
  };

  std::deque<DimNode> nodes_;
  std::vector<DimSource> sources_;
  std::vector<Guard> guards_;
  std::map<std::array<int64_t, 5>, DimNode*> interned_;
};

}  // namespace oarlock
