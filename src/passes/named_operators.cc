#include "passes/named_operators.h"

namespace oarlock {

bool is_named(const Node& node, const std::vector<std::string>& names) {
  constexpr std::string_view kPirPrefix = "pd_op.";
  const std::string origin = node.place();
  return std::ranges::any_of(names, [&](std::string_view name) {
    if (name.starts_with(kPirPrefix)) name.remove_prefix(kPirPrefix.size());
    return origin.starts_with(format("{} -> ", name)) || origin.ends_with(format(" -> \"{}\"", name));
  });
}

}  // namespace oarlock
