// Writes one kernel over the functions of kernels/.
//
// The text is made only of this backend's own words and of counters. Sizes and constants are arguments, and a
// model's names never enter it, so one kernel serves every layer of the same form.
#pragma once

#include "backends/cuda/plan_builder.h"

namespace oarlock::cuda {

// An expression, or a variable's name.
using Code = std::string;

class KernelWriter {
 public:
  explicit KernelWriter(PlanBuilder& builder) : builder_(builder) {}

  // Reads the value from there, whatever the plan says.
  void read_from(const Value& value, SlotId slot) { substitutes_[{&value.node(), value.index()}] = slot; }

  // A whole kernel that stores the value.
  Launch each_element(const Value& value, SlotId target) &&;

  // The element at a row-major position. What is not in memory is computed on the spot.
  Code element(const Value& value, const Code& position);

  // The position in a view's input, or in a broadcast operand, of the element at `position` in `shape`.
  Code offset(const Code& position, const Dims& shape, const Dims& strides, Dim start = 0);

  // Defines a function of `j`, whose body `write` gives the result of.
  Code function(const std::function<Code()>& write);

  // These add arguments.
  Code number(Dim dim);
  Code numbers(const Dims& dims);
  Code number(const Tensor& scalar);
  Code pointer(SlotId slot, Dim offset = 0);
  Code fault(FaultSite::Kind kind, const Node& node);

  Code define(std::string_view type, const Code& expression);
  void statement(const Code& text) { body_ += "  " + text + "\n"; }

  // The statements so far become the work of one line, whose number is `line`.
  Launch finish(Dim lines, Team team = Team::kOne, Dim extent = 1, Dim inner = 1) &&;

  // The types in memory, in a variable, and in arithmetic.
  Code stored_type(SlotId slot) const;
  static Code held_type(DType dtype);
  static Code working_type(DType dtype);

 private:
  struct KnownElement {
    const Node* node;
    int index;
    Code position, name;
  };
  struct KnownOffset {
    Code position;
    Dims settings;
    Code name;
  };

  // What `write` defines is forgotten afterwards.
  void in_scope(const std::function<void()>& write);
  Code new_name() { return "v" + to_text(names_++); }
  Code argument(Argument argument, std::string_view member);
  SlotId memory(const Value& value);

  Code compute(const Value& value, const Code& position);
  Code map(const Value& value, ScalarOp op, const Code& position);
  Code concat(const Value& value, int axis, const Code& position);
  Code update(const Value& value, const core::Update& op, const Code& position);
  Code gather(const Value& value, int axis, const Code& position);
  Code matrix_product(const Value& value, bool transpose_b, const Code& position);

  // In picture_writer.cc.
  Code pixel_and_picture(const Value& value, const Code& position);
  Code convolution(const Value& value, const Code& position);
  Code pool(const Value& value, const core::Pool& op, const Code& position);
  Code resize(const Value& value, const core::Resize& op, const Code& position);

  PlanBuilder& builder_;
  std::map<std::pair<const Node*, int>, SlotId> substitutes_;
  std::vector<Argument> arguments_;
  std::string body_;
  int names_ = 0;
  std::vector<KnownElement> elements_;
  std::vector<KnownOffset> offsets_;
};

// Channels last, as cuDNN has filters.
inline constexpr std::array kCudnnFilterOrder{0, 2, 3, 1};

}  // namespace oarlock::cuda
