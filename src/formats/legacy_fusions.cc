#include "formats/legacy_fusions.h"

#include <algorithm>
#include <array>

namespace oarlock {
namespace {

constexpr auto kFusedNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"matmul", "fused_matmul"},
    {"matmul_v2", "fused_matmul"},
    {"elementwise_add", "fused_elementwise_add"},
    {"elementwise_sub", "fused_elementwise_sub"},
    {"elementwise_mul", "fused_elementwise_mul"},
    {"elementwise_div", "fused_elementwise_div"},
    {"transpose2", "fused_transpose"},
    {"softplus", "fused_softplus"},
});

bool records_a_fusion(const std::pair<const std::string, Attribute>& attribute) {
  if (attribute.first == "fuse_activation")
    return attribute.second != Attribute(std::vector<std::string>{""});
  return attribute.first.starts_with("fused_") &&
         std::visit([](const auto& values) { return !values.empty(); }, attribute.second);
}

}  // namespace

void rename_if_fused(OpDesc& op) {
  const auto names =
      std::ranges::find_if(kFusedNames, [&](const auto& each) { return each.first == op.type; });
  if (names == kFusedNames.end()) return;
  const bool has_residual = std::ranges::count(op.inputs, "ResidualData", &SlotDesc::name) > 0;
  if (has_residual || std::ranges::any_of(op.attributes, records_a_fusion)) op.type = names->second;
}

}  // namespace oarlock
