// A fused elementwise expression, interpreted over blocks small enough that every intermediate stays in L1.
#include <cstring>

#include "backends/cpu/steps/steps.h"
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
    OARLOCK_SAME(kNot) OARLOCK_SAME(kAdd) OARLOCK_SAME(kSubtract) OARLOCK_SAME(kMultiply) OARLOCK_SAME(kDivide)
    OARLOCK_SAME(kMin) OARLOCK_SAME(kMax) OARLOCK_SAME(kLeaky) OARLOCK_SAME(kEqual) OARLOCK_SAME(kLess)
    OARLOCK_SAME(kLessEqual) OARLOCK_SAME(kSelect)
    case ScalarOp::kCast: return VectorOp::kCopy;
    case ScalarOp::kAnd: return VectorOp::kMin;
    case ScalarOp::kOr: return VectorOp::kMax;
    default: return std::nullopt;
      // clang-format on
#undef OARLOCK_SAME
  }
}

// Whether `value` is a slice or a broadcast that costs nothing to read in place.
bool is_cheap_view(const Value& value) {
  const auto* view = value.node().as<core::Strided>();
  if (view == nullptr || value.dtype() != DType::kFloat32 || only_reshapes(value.node())) return false;
  int last_source = -1;
  for (const core::Strided::Axis& axis : view->axes) {
    if (axis.source == core::Strided::kRepeat) continue;
    if (axis.source <= last_source) return false;
    last_source = axis.source;
  }
  return true;
}

// Register i holds operand i, and then the result of each instruction in turn.
struct Instruction {
  VectorOp op;
  std::array<size_t, 3> registers;
};

// The expression over [outer..., rows, columns]. A block is a piece of one row, or several whole rows.
class Sweep {
 public:
  // What each operand's register was last filled from; a broadcast operand is often the same for every block.
  struct Filled {
    const std::byte* source = nullptr;
    int64_t count = 0;
  };

  Sweep(const Kernels& kernels, const std::vector<Instruction>& program, std::vector<DType> dtypes,
        Shape shape, std::vector<Shape> strides)
      : kernels_(kernels),
        program_(program),
        dtypes_(std::move(dtypes)),
        shape_(std::move(shape)),
        strides_(std::move(strides)) {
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
  int64_t scratch() const { return std::ssize(dtypes_) * kBlock + std::ssize(program_) * kBlock; }

  void run(std::span<const std::byte* const> operands, float* output, Interval blocks, float* scratch,
           std::span<Filled> filled) const {
    const auto outer = std::span(shape_).first(shape_.size() - 2);
    std::array<const float*, kMaxMapOperands + kMaxMapMembers> registers{};
    std::array<int64_t, kMaxMapOperands> plane_offsets{};
    int64_t piece = blocks.begin % pieces_;
    int64_t row = blocks.begin / pieces_ % row_blocks_ * block_rows_;
    int64_t plane = blocks.begin / pieces_ / row_blocks_;
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const int64_t rows = std::min(block_rows_, rows_ - row);
      const int64_t column = piece * kBlock;
      const int64_t columns = std::min(kBlock, columns_ - column);
      for (size_t i = 0; i < operands.size(); ++i) {
        const Shape& strides = strides_[i];
        if (block == blocks.begin || row + column == 0)
          plane_offsets[i] = strided_offset(plane, outer, strides.data());
        const int64_t offset = plane_offsets[i] + row * strides[outer.size()] + column * strides.back();
        registers[i] = fetch(i, operands[i], offset, rows, columns, scratch + i * kBlock, filled[i]);
      }
      size_t next = operands.size();
      for (const Instruction& instruction : program_) {
        float* result = &instruction == &program_.back() ? output + (plane * rows_ + row) * columns_ + column
                                                         : scratch + next * kBlock;
        const auto& [a, b, c] = instruction.registers;
        kernels_.map(instruction.op, registers[a], registers[b], registers[c], result, rows * columns);
        registers[next++] = result;
      }
      if (++piece < pieces_) continue;
      piece = 0;
      row += rows;
      if (row == rows_) std::tie(plane, row) = std::pair(plane + 1, 0);
    }
  }

 private:
  // The operand's elements for a block: in place if they are contiguous floats, otherwise gathered in
  // `buffer`.
  const float* fetch(size_t operand, const std::byte* base, int64_t offset, int64_t rows, int64_t columns,
                     float* buffer, Filled& filled) const {
    const DType dtype = dtypes_[operand];
    const int64_t row_stride = strides_[operand][shape_.size() - 2];
    const int64_t stride = strides_[operand].back();
    const bool floats = dtype == DType::kFloat32;
    const int64_t size = floats ? sizeof(float) : size_of(dtype);
    const std::byte* source = base + offset * size;
    if (floats && stride == 1 && (rows == 1 || row_stride == columns))
      return reinterpret_cast<const float*>(source);
    if (filled.source == source && filled.count >= rows * columns) return buffer;
    filled = {source, rows * columns};
    for (float* to = buffer; to < buffer + rows * columns; to += columns, source += row_stride * size) {
      const auto* from = reinterpret_cast<const float*>(source);
      if (!floats) {
        convert_elements(source, dtype, to, DType::kFloat32, stride == 0 ? 1 : columns);
        from = to;
      }
      if (stride == 0) {
        std::fill_n(to, columns, float{*from});
      } else if (floats && stride == 1) {
        std::memcpy(to, from, columns * sizeof(float));
      } else if (floats) {
        for (int64_t j = 0; j < columns; ++j) to[j] = from[j * stride];
      }
    }
    return buffer;
  }

  const Kernels& kernels_;
  const std::vector<Instruction>& program_;
  std::vector<DType> dtypes_;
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
        dtypes_.push_back(input.dtype());
        std::ranges::copy(operands_.back().starts(), std::back_inserter(settings));
      }
    }
    for (const Node* member : members) {
      Instruction instruction{*vector_op(member->as<core::Map>()->op), {}};
      std::ranges::transform(member->inputs, instruction.registers.begin(), [&](const Value& input) {
        return operand_index(input) + (member_index(input) < std::ssize(members) ? member_index(input) : 0);
      });
      program_.push_back(instruction);
    }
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
      offsets[i] = layout.offset * size_of(dtypes_[i]);
      strides.push_back(std::move(layout.strides));
    }
    const Sweep sweep(kernels, program_, dtypes_, shape, std::move(strides));
    const int64_t blocks = sweep.blocks();
    const int64_t tasks =
        task_count(kFlopsPerMove * static_cast<double>(element_count(shape) * std::ssize(program_)), blocks,
                   binding.threads);
    return Job{tasks, sweep.scratch(), 0, [=](const Operands& operands, int64_t task, float* scratch) {
                 std::array<const std::byte*, kMaxMapOperands> sources{};
                 std::array<Sweep::Filled, kMaxMapOperands> filled;
                 for (size_t i = 0; i < operands.inputs.size(); ++i)
                   sources[i] = operands.inputs[i] + offsets[i];
                 sweep.run(std::span(sources).first(operands.inputs.size()), operands.output(),
                           share(blocks, task, tasks), scratch, filled);
               }};
  }

  std::optional<RowJob> bind_rows(const Binding& binding) const override {
    const Shape& shape = binding.outputs[0];
    std::vector<Shape> strides;
    std::array<bool, kMaxMapOperands> has_rows{};
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!operands_[i].source.is(operands_[i].value) || dtypes_[i] != DType::kFloat32) return std::nullopt;
      const Shape all = broadcast_strides(binding.inputs[i], 4);
      has_rows[i] = all[1] != 0;
      strides.push_back({all[2], all[3]});
    }
    const Sweep sweep(kernels, program_, dtypes_, {shape[2], shape[3]}, std::move(strides));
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
  std::vector<DType> dtypes_;
  std::vector<Instruction> program_;
};

}  // namespace

bool is_vector_map(const Node& node) {
  const auto* map = node.as<core::Map>();
  if (map == nullptr || !vector_op(map->op)) return false;
  const DType result = node.outputs[0].dtype;
  const DType operand = node.inputs.back().dtype();
  if (map->op == ScalarOp::kCast) return result == DType::kFloat32;
  const bool logical = map->op == ScalarOp::kAnd || map->op == ScalarOp::kOr || map->op == ScalarOp::kNot;
  return operand == (logical ? DType::kBool : DType::kFloat32);
}

StepPtr map_step(const Kernels& kernels, const std::vector<Node*>& members) {
  return std::make_unique<MapStep>(kernels, members);
}

}  // namespace oarlock::cpu
