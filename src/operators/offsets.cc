#include "operators/offsets.h"

namespace oarlock {
namespace {

void check_offsets(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  check_lod({inputs[0].to_vector<int64_t>()}, {inputs[1].item<int64_t>()});
  outputs[0].assign(inputs[0]);
}

void find_owners(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const std::span<const int64_t> offsets = inputs[0].elements<int64_t>();
  int64_t* owners = outputs[0].data<int64_t>();
  for (int64_t i = 0; i + 1 < std::ssize(offsets); ++i) {
    std::fill(owners + offsets[i], owners + offsets[i + 1], i);
  }
}

}  // namespace

void require_lod(const Operand& operand, std::string_view name) {
  require(operand.value && operand.lod && !operand.lod->empty(),
          "the input {} has no LoD; set its sequence offsets, as in [[0,5,12]]", name);
}

Value checked_offsets(const Value& level, Dim rows) {
  require(level.size() >= 1, "a LoD level is empty; it needs at least the offset 0");
  return host("check_offsets", {level, scalar(rows, DType::kInt64)}, level.type(), check_offsets);
}

Value offsets_of(const Operand& operand, std::string_view name) {
  require_lod(operand, name);
  return checked_offsets(operand.lod->back(), operand.value.dim(0));
}

Value owners_of_rows(const Value& offsets, Dim rows) {
  return host("owners_of_rows", {offsets}, TensorType{DType::kInt64, {rows}}, find_owners);
}

}  // namespace oarlock
