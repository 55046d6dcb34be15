// Copying elements of any type out of a strided view, or from listed places.
#pragma once

#include <array>

#include "backends/cpu/step.h"

namespace oarlock::cpu {

// Piece i of the target, of `piece_size` bytes, is piece places[i] of the source.
void take_pieces(const std::byte* source, std::span<const int64_t> places, int64_t piece_size,
                 std::byte* target);

// A copy from a strided source to a contiguous target, in independent units. A unit is some lines, and a line
// is the target's last axis, or its last few if they are short.
class ViewCopy {
 public:
  ViewCopy(const Kernels& kernels, Shape shape, Shape strides, int64_t element_size);

  int64_t units() const { return units_; }
  void run(const std::byte* source, std::byte* target, Interval units) const;

 private:
  enum Method : uint8_t {
    kPlain,
    kTransposed,  // The lines are neighbours in the source.
    kListed,      // A line's elements are at `places_`.
  };

  void list_places();
  void transpose_listed(const float* source, float* target, int64_t count) const;
  void copy_lines(const std::byte* source, std::byte* target, int64_t count) const;

  const Kernels& kernels_;
  int64_t element_size_;
  Method method_ = kPlain;
  Shape shape_;                   // What is left without the lines.
  std::array<Shape, 2> strides_;  // Of the source and the target.
  Shape places_;
  int64_t length_ = 0, step_ = 0;
  int64_t lines_ = 1, source_stride_ = 0, target_stride_ = 0;
  int64_t lines_at_once_ = 1, pieces_ = 1, units_ = 0;
};

}  // namespace oarlock::cpu
