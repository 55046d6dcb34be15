// A fused elementwise expression, interpreted over blocks small enough that every intermediate stays in L1.
#include <numeric>

#include "backends/cpu/isa.h"
#include "backends/cpu/steps/elements.h"
#include "base/strided_copy.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kBlock = 512;

std::optional<VectorOp> vector_op(ScalarOp op) {
  switch (op) {
#define OARLOCK_SAME(name) \
  case ScalarOp::name:     \
    return VectorOp::name;
    // clang-format off
    OARLOCK_SAME(kNegate) OARLOCK_SAME(kAbs) OARLOCK_SAME(kFloor) OARLOCK_SAME(kCeil) OARLOCK_SAME(kTrunc)
    OARLOCK_SAME(kRoundEven) OARLOCK_SAME(kRoundAway) OARLOCK_SAME(kSqrt) OARLOCK_SAME(kExp) OARLOCK_SAME(kLog)
    OARLOCK_SAME(kTanh) OARLOCK_SAME(kErf) OARLOCK_SAME(kSigmoid) OARLOCK_SAME(kHardSwish) OARLOCK_SAME(kGelu)
    OARLOCK_SAME(kAdd) OARLOCK_SAME(kSubtract) OARLOCK_SAME(kMultiply) OARLOCK_SAME(kDivide) OARLOCK_SAME(kMin)
    OARLOCK_SAME(kMax) OARLOCK_SAME(kLeaky) OARLOCK_SAME(kExpm1) OARLOCK_SAME(kLog1p) OARLOCK_SAME(kSin)
    OARLOCK_SAME(kCos) OARLOCK_SAME(kAtan) OARLOCK_SAME(kPow) OARLOCK_SAME(kFloorDivide) OARLOCK_SAME(kRemainder)
    OARLOCK_SAME(kNot) OARLOCK_SAME(kAnd) OARLOCK_SAME(kOr) OARLOCK_SAME(kXor) OARLOCK_SAME(kEqual)
    OARLOCK_SAME(kLess) OARLOCK_SAME(kLessEqual) OARLOCK_SAME(kSelect)
    default: return std::nullopt;
    // clang-format on
#undef OARLOCK_SAME
  }
}

// Register i holds operand i, and then the result of each instruction in turn.
struct Instruction {
  DType from, to;  // Of the last operand, and of the result.
  std::optional<VectorOp> op;
  MapLoop loop = nullptr;
  std::array<size_t, 3> registers{};
  bool is_merged = false;  // Into its reader.

  static std::optional<Instruction> of(const Kernels& kernels, const Node& node) {
    const ScalarOp op = node.as<core::Map>()->op;
    Instruction result{node.inputs.back().dtype(), node.outputs[0].dtype, vector_op(op)};
    const std::optional<Element> from = element_of(result.from);
    const std::optional<Element> to = element_of(result.to);
    if (op == ScalarOp::kCast) {
      if (from && to) result.loop = kernels.cast_loop(*from, *to);
      if (from == Element::kFloat && result.to == DType::kFloat16) result.loop = kernels.round_to_halves;
      return result;
    }
    if (!result.op || !from) return std::nullopt;
    if (from == Element::kFloat && result.op <= VectorOp::kLeaky) return result;
    result.loop = kernels.map_loop(*result.op, *from);
    return result.loop != nullptr ? std::optional(result) : std::nullopt;
  }

  bool may_fail() const {
    return is_integer(to) &&
           (op == VectorOp::kDivide || op == VectorOp::kFloorDivide || op == VectorOp::kRemainder);
  }

  void run(const Kernels& kernels, const void* a, const void* b, const void* c, void* out,
           int64_t count) const {
    if (loop != nullptr) {
      if (!loop(a, b, c, out, count)) fail("an integer is divided by zero");
    } else if (op) {
      kernels.map(*op, static_cast<const float*>(a), static_cast<const float*>(b), nullptr,
                  static_cast<float*>(out), count);
    } else {
      convert_elements(a, from, out, to, count);
    }
  }
};

// a * sigmoid(b) is one instruction, in half the time of the two, if nothing else reads the sigmoid.
void merge_gates(std::vector<Instruction>& instructions, size_t operands) {
  const auto readers = [&](size_t place) {
    int64_t count = 0;
    for (const Instruction& each : instructions) count += std::ranges::count(each.registers, place);
    return count;
  };
  for (Instruction& product : instructions) {
    for (const int side : {0, 1}) {
      const size_t place = product.registers[side];
      if (product.op != VectorOp::kMultiply || place < operands) continue;
      Instruction& gate = instructions[place - operands];
      if (gate.op != VectorOp::kSigmoid || readers(place) > 1) continue;
      product.op = VectorOp::kGate;
      product.registers = {product.registers[1 - side], gate.registers[0]};
      gate.is_merged = true;
    }
  }
}

struct Expression {
  std::vector<Instruction> instructions;
  Shape sizes;  // Of one element of each register.
};

// The expression over [outer..., rows, columns]. A block is a piece of one row, or several whole rows.
class Sweep {
 public:
  // What each operand's register was last filled from; a broadcast operand is often the same for every block.
  struct Filled {
    const std::byte* source = nullptr;
    int64_t count = 0;
  };

  Sweep(const Kernels& kernels, const Expression& expression, Shape shape, std::vector<Shape> strides)
      : kernels_(kernels), expression_(expression), shape_(std::move(shape)), strides_(std::move(strides)) {
    merge_axes(shape_, strides_);
    if (shape_.size() == 1) {
      shape_.insert(shape_.begin(), 1);
      for (Shape& each : strides_) each.insert(each.begin(), 0);
    }
    rows_ = shape_[shape_.size() - 2];
    columns_ = shape_.back();
    block_rows_ = std::max<int64_t>(1, kBlock / columns_);
    pieces_ = ceil_div(columns_, kBlock);
    row_blocks_ = ceil_div(rows_, block_rows_);
  }

  int64_t blocks() const { return element_count(shape_) / rows_ / columns_ * row_blocks_ * pieces_; }
  int64_t scratch() const {
    return std::reduce(expression_.sizes.begin(), expression_.sizes.end()) * kBlock / int64_t{sizeof(float)};
  }

  void run(std::span<const std::byte* const> operands, void* output, Interval blocks, float* scratch,
           std::span<Filled> filled) const {
    const auto outer = std::span(shape_).first(shape_.size() - 2);
    const Shape& sizes = expression_.sizes;
    std::array<const void*, kMaxMapOperands + kMaxMapMembers> registers{};
    std::array<int64_t, kMaxMapOperands> plane_offsets{};
    int64_t piece = blocks.begin % pieces_;
    int64_t row = blocks.begin / pieces_ % row_blocks_ * block_rows_;
    int64_t plane = blocks.begin / pieces_ / row_blocks_;
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const int64_t rows = std::min(block_rows_, rows_ - row);
      const int64_t column = piece * kBlock;
      const int64_t columns = std::min(kBlock, columns_ - column);
      auto* buffer = reinterpret_cast<std::byte*>(scratch);
      for (size_t i = 0; i < operands.size(); buffer += sizes[i++] * kBlock) {
        const Shape& strides = strides_[i];
        if (block == blocks.begin || row + column == 0)
          plane_offsets[i] = strided_offset(plane, outer, strides.data());
        const int64_t offset = plane_offsets[i] + row * strides[outer.size()] + column * strides.back();
        registers[i] = fetch(i, operands[i] + offset * sizes[i], rows, columns, buffer, filled[i]);
      }
      size_t next = operands.size();
      for (const Instruction& instruction : expression_.instructions) {
        if (next + 1 == sizes.size())
          buffer =
              static_cast<std::byte*>(output) + ((plane * rows_ + row) * columns_ + column) * sizes[next];
        const auto& [a, b, c] = instruction.registers;
        if (!instruction.is_merged)
          instruction.run(kernels_, registers[a], registers[b], registers[c], buffer, rows * columns);
        registers[next] = buffer;
        if (next + 1 < sizes.size()) buffer += sizes[next++] * kBlock;
      }
      if (++piece < pieces_) continue;
      piece = 0;
      row += rows;
      if (row == rows_) std::tie(plane, row) = std::pair(plane + 1, 0);
    }
  }

 private:
  // The operand's elements for a block: in place if they are contiguous, otherwise gathered in `buffer`.
  const std::byte* fetch(size_t operand, const std::byte* source, int64_t rows, int64_t columns,
                         std::byte* buffer, Filled& filled) const {
    const int64_t row_stride = strides_[operand][shape_.size() - 2];
    const int64_t stride = strides_[operand].back();
    if ((stride == 1 || columns == 1) && (rows == 1 || row_stride == columns)) return source;
    if (filled.source == source && filled.count >= rows * columns) return buffer;
    filled = {source, rows * columns};
    kernels_.copy_plane(
        {source, row_stride, stride, buffer, columns, rows, columns, expression_.sizes[operand]});
    return buffer;
  }

  const Kernels& kernels_;
  const Expression& expression_;
  Shape shape_;
  std::vector<Shape> strides_;
  int64_t rows_, columns_, block_rows_, pieces_, row_blocks_;
};

class MapStep final : public Step {
 public:
  MapStep(const Kernels& table, const std::vector<Node*>& members)
      : Step(table, "", {}, outputs_of(*members.back())) {
    const auto member_index = [&](const Value& value) {
      return std::ranges::find(members, &value.node()) - members.begin();
    };
    const auto operand_index = [&](const Value& value) {
      return std::ranges::find_if(operands_, [&](const ViewedValue& each) { return each.value.is(value); }) -
             operands_.begin();
    };
    std::vector<std::string> names;
    for (const Node* member : members) {
      names.push_back(name_of(*member));
      for (const Value& input : member->inputs) {
        if (member_index(input) < std::ssize(members) || operand_index(input) < std::ssize(operands_))
          continue;
        operands_.emplace_back(input, is_cheap_view(input));
        inputs.push_back(operands_.back().source);
        expression_.sizes.push_back(size_of(input.dtype()));
        std::ranges::copy(operands_.back().starts(), std::back_inserter(settings));
      }
    }
    for (const Node* member : members) {
      Instruction instruction = Instruction::of(kernels, *member).value();
      std::ranges::transform(member->inputs, instruction.registers.begin(), [&](const Value& input) {
        return operand_index(input) + (member_index(input) < std::ssize(members) ? member_index(input) : 0);
      });
      expression_.instructions.push_back(instruction);
      expression_.sizes.push_back(size_of(instruction.to));
      if (instruction.may_fail() && !may_fail_) origin = member->origin;
      may_fail_ = may_fail_ || instruction.may_fail();
    }
    merge_gates(expression_.instructions, operands_.size());
    kernel = join(names, "+");
    const ViewedValue& first = operands_.front();
    works_in_place = first.source.is(first.value) && first.value.dtype() == outputs[0].dtype() &&
                     same(first.value.shape(), outputs[0].shape());
  }

  std::optional<Job> bind(const Binding& binding) const override {
    const Shape& shape = binding.outputs[0];
    std::array<int64_t, kMaxMapOperands> offsets{};
    std::vector<Shape> strides;
    for (size_t i = 0; i < operands_.size(); ++i) {
      ViewLayout layout = operands_[i].layout(binding.inputs[i], binding.extents);
      layout.strides.resize(shape.size());
      offsets[i] = layout.offset * expression_.sizes[i];
      strides.push_back(std::move(layout.strides));
    }
    const Sweep sweep(kernels, expression_, shape, std::move(strides));
    const int64_t blocks = sweep.blocks();
    const auto instructions = std::ssize(expression_.instructions);
    const int64_t tasks = task_count(kFlopsPerMove * static_cast<double>(element_count(shape) * instructions),
                                     blocks, may_fail_ ? 1 : binding.threads);
    const auto run = [=](const Operands& operands, int64_t task, float* scratch) {
      std::array<const std::byte*, kMaxMapOperands> sources{};
      std::array<Sweep::Filled, kMaxMapOperands> filled;
      for (size_t i = 0; i < operands.inputs.size(); ++i) sources[i] = operands.inputs[i] + offsets[i];
      sweep.run(std::span(sources).first(operands.inputs.size()), operands.outputs[0],
                share(blocks, task, tasks), scratch, filled);
    };
    if (!may_fail_) return Job{tasks, sweep.scratch(), 0, run};
    const Tensor scratch(DType::kFloat32, {sweep.scratch()});
    return Job{.tasks = 0,
               .prepare = [=](const Operands& operands) { run(operands, 0, scratch.data<float>()); }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& shape = binding.outputs[0];
    std::vector<Shape> strides;
    std::array<bool, kMaxMapOperands> has_rows{};
    for (size_t i = 0; i < operands_.size(); ++i) {
      const ViewedValue& operand = operands_[i];
      if (may_fail_ || !operand.source.is(operand.value) || operand.value.dtype() != DType::kFloat32)
        return std::nullopt;
      const Shape all = broadcast_strides(binding.inputs[i], 4);
      has_rows[i] = all[1] != 0;
      strides.push_back({all[2], all[3]});
    }
    const Sweep sweep(kernels, expression_, {shape[2], shape[3]}, std::move(strides));
    const int64_t blocks = sweep.blocks();
    return RowJob{.band = ceil_div(8, blocks),
                  .scratch = sweep.scratch(),
                  .needs =
                      [has_rows](size_t input, Interval rows) {
                        return has_rows[input] ? rows : Interval{0, 1};
                      },
                  .run =
                      [=](const Band& band) {
                        std::array<const std::byte*, kMaxMapOperands> sources{};
                        std::array<Sweep::Filled, kMaxMapOperands> filled;
                        for (int64_t y = band.rows.begin; y < band.rows.end; ++y) {
                          for (size_t i = 0; i < band.inputs.size(); ++i) {
                            sources[i] =
                                reinterpret_cast<const std::byte*>(band.inputs[i][has_rows[i] ? y : 0]);
                          }
                          sweep.run(std::span(sources).first(band.inputs.size()), band.output[y], {0, blocks},
                                    band.scratch, filled);
                        }
                      }};
  }

 private:
  std::vector<ViewedValue> operands_;
  Expression expression_;
  bool may_fail_ = false;
};

}  // namespace

bool is_cheap_view(const Value& value) {
  const auto* view = value.node().as<core::Strided>();
  if (view == nullptr || only_reshapes(value.node())) return false;
  int last_source = -1;
  for (const core::Strided::Axis& axis : view->axes) {
    if (axis.source == core::Strided::kRepeat) continue;
    if (axis.source <= last_source) return false;
    last_source = axis.source;
  }
  return true;
}

// Every table of kernels has the same loops.
bool is_vector_map(const Node& node) {
  return node.as<core::Map>() != nullptr && Instruction::of(available_kernels().front(), node).has_value();
}

StepPtr map_step(const Kernels& kernels, const std::vector<Node*>& members) {
  return std::make_unique<MapStep>(kernels, members);
}

}  // namespace oarlock::cpu
