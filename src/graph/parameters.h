// The settings of core operators that the builder's callers fill in.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/dim.h"

namespace oarlock {

// How Reduce, Scan and Scatter combine two elements. kMean is for Reduce only and kReplace for Scatter only.
enum class Combine : uint8_t { kSum, kMean, kProduct, kMax, kMin, kReplace };

// The positions start, start + step, ... along one axis.
struct Range {
  Dim start, count;
  int64_t step = 1;
};

// A sliding window along one axis, and the padding on each side.
struct WindowAxis {
  int64_t size = 1, stride = 1, dilation = 1;
  Dim before = 0, after = 0;

  int64_t span() const { return checked_add(checked_multiply(size - 1, dilation), 1); }
};

// One for each spatial axis.
using Window = std::vector<WindowAxis>;

enum class PoolKind : uint8_t {
  kMax,            // A window that holds only padding gives the lowest float.
  kAverageInside,  // Divides by the number of real cells.
  kAveragePadded,  // Divides by the cells within the padded extent.
  kAverageWhole,   // Divides by the window's size.
};

// Output position i samples the input at ratio * i, or at ratio * (i + 1/2) - 1/2 if `half_pixel`. The ratio
// is 0 for a size of 1; (in - 1) / (size - 1) if `align_corners`; else 1 / scale if a scale is given; else in
// / size.
struct Sampling {
  enum Method : uint8_t { kNearest, kLinear, kCubic };
  Method method = kNearest;
  bool align_corners = false;  // kNearest then rounds half up instead of down.
  bool half_pixel = false;
};

struct ResizeAxis {
  Dim size;
  float scale = 0;
};

// One layer and direction of a recurrent network. With x a row of the projected input, and h and c the
// states:
//
//   kSimple   h' = candidate(x + hW)
//   kLstm     [a i f o] = x + hW;  c' = candidate(a) gate(i + c p0) + c gate(f + c p1)
//             h' = gate(o + c' p2) cell(c')
//   kGru      [u r] = gate(x_ur + h W_ur);  a = candidate(x_a + (r h) W_a)
//   kGruLate  [u r] likewise;  a = candidate(x_a + r (h W_a + b))
//             both: h' = u h + (1 - u) a if `update_keeps_old`, else (1 - u) h + u a
struct Cell {
  enum Kind : uint8_t { kSimple, kLstm, kGru, kGruLate };
  enum Activation : uint8_t { kIdentity, kSigmoid, kTanh, kRelu };

  Kind kind = kLstm;
  Activation gate = kSigmoid, candidate = kTanh, cell = kTanh;
  bool update_keeps_old = false;
  bool reverse = false;  // Runs each sequence from its last row to its first.

  int gates() const { return kind == kSimple ? 1 : kind == kLstm ? 4 : 3; }
};

// Fills outputs that already have their shapes and are zeroed. It may throw, and may be called on many
// threads at once. It must depend on nothing but its inputs, and must not capture a Dim, a Value or a
// reference.
using HostFunction = std::function<void(std::span<const Tensor> inputs, std::span<const Tensor> outputs)>;

}  // namespace oarlock
