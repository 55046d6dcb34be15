// Tensor arrays, and the counter of the loops that fill them.
#include "operators/sequences/lod.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// Writing past the end leaves empty entries between. This bounds what one bad index can allocate.
constexpr int64_t kMaxSkippedEntries = int64_t{1} << 20;

int64_t index_of(const Op& op) { return op.tensor("i").item<int64_t>(); }

const LodTensor& entry(const TensorArray& array, int64_t index) {
  require(index >= 0 && index < std::ssize(array), "the index {} is out of range for an array of {}", index,
          array.size());
  require(array[index].tensor.defined(), "nothing has been written at index {} of the array", index);
  return array[index];
}

Operand array_write(const Op& op) {
  const int64_t index = index_of(op);
  LodTensor written = lod_tensor_of(op.operand("x"));
  std::shared_ptr<TensorArray> array = op.take_array("array");
  require(index >= 0 && index - std::ssize(*array) <= kMaxSkippedEntries,
          "the index {} is negative, or more than {} past the end of an array of {}", index,
          kMaxSkippedEntries, array->size());
  if (index >= std::ssize(*array)) array->resize(index + 1);
  (*array)[index] = std::move(written);
  return array;
}

Operand array_read(const Op& op) { return entry(*op.array("array"), index_of(op)); }

Tensor array_length(const Op& op) { return Tensor::of<int64_t>({std::ssize(*op.array("x"))}); }

Results array_pop(const Op& op) {
  int64_t index = op.integer("index", -1);
  const std::shared_ptr<TensorArray> array = op.take_array("array");
  if (index < 0) index += std::ssize(*array);
  const LodTensor popped = entry(*array, index);
  array->erase(array->begin() + index);
  return {array, popped};
}

// Python's array[start:end].
Operand slice_array(const Op& op) {
  const auto array = op.array("input");
  const Range range = slice_range(std::ssize(*array), op.dim("starts"), op.dim("ends"));
  const auto first = array->begin() + range.start.pin();
  return std::make_shared<TensorArray>(first, first + range.count.pin());
}

// Python's array[start].
Operand slice_array_dense(const Op& op) {
  const auto array = op.array("input");
  const int64_t index = op.integer("starts");
  return entry(*array, index < 0 ? index + std::ssize(*array) : index);
}

Operand create_array_like(const Op& op) {
  const std::shared_ptr<TensorArray> array = op.take_array("input");
  for (LodTensor& each : *array) {
    if (!each.tensor.defined()) continue;
    each = {tensor_of(full(to_dims(each.tensor.shape()), op.number("val", 0), each.tensor.dtype())), {}};
  }
  return array;
}

// Sequences that are joined row after row keep their LoD.
Operand join(const TensorArray& array, int64_t axis, bool stacked) {
  const LodTensor& first = array.front();
  const auto as_many_levels = [&](const LodTensor& each) { return each.lod.size() == first.lod.size(); };
  if (!stacked && axis == 0 && std::ranges::all_of(array, as_many_levels)) {
    Splicer rows(first.tensor, first.lod.size());
    for (const LodTensor& each : array) rows.append(each, 0, 0, item_count(each, 0));
    return rows.finish();
  }
  Values parts;
  for (const LodTensor& each : array) parts.push_back(constant(each.tensor));
  return stacked ? stack(parts, axis) : concat(parts, axis);
}

Results array_to_tensor(const Op& op) {
  const auto array = op.array("x");
  const int64_t axis = op.integer("axis", 0);
  require(!array->empty(), "the array is empty, so there is nothing to join");
  std::vector<int32_t> extents;
  for (int64_t i = 0; i < std::ssize(*array); ++i) {
    const Tensor& each = entry(*array, i).tensor;
    extents.push_back(axis >= -each.rank() && axis < each.rank() ? static_cast<int32_t>(each.dim(axis)) : 1);
  }
  return {join(*array, axis, op.flag("use_stack")), Tensor::of(extents)};
}

Value increment(const Op& op) {
  const Value x = op.input("x");
  return x + op.scalar("value", x.dtype(), 1);
}

}  // namespace

void add_arrays_operators(OperatorTable& table) {
  constexpr Evaluation kEager = Evaluation::kEager;
  table.add(
      ">create_array", "-> out", [](const Op&) { return std::make_shared<TensorArray>(); }, kEager);
  table.add(">create_array_like", "input -> out", create_array_like, kEager);
  table.add(
      ">assign_array", "x -> out", [](const Op& op) { return op.take_array("x"); }, kEager);
  table.add("write_to_array>array_write", "array x i -> out", array_write, kEager);
  table.add("read_from_array>array_read", "array|X i -> out", array_read, kEager);
  table.add("lod_array_length>array_length", "x -> out", array_length, kEager);
  table.add(">array_pop", "array -> rest out", array_pop, kEager);
  table.add(">slice_array", "input starts ends -> out", slice_array, kEager);
  table.add(">slice_array_dense", "input starts -> out", slice_array_dense, kEager);
  table.add("tensor_array_to_tensor>array_to_tensor", "x -> out out_index", array_to_tensor, kEager);
  table.add("increment", "x ; value|step -> out", increment);
}

}  // namespace oarlock
