// Cutting a graph, and running its parts.
#include "passes/cut.h"

#include <gmock/gmock.h>

#include "backends/mixed/mixed.h"
#include "backends/reference/reference.h"
#include "graph/graph.h"
#include "graph_testing.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// The second backend has everything but tanh.
CutRules without_tanh(int min_subgraph_size = 0) {
  return {[](const Node& node) { return name_of(node) == "tanh" ? "no tanh" : ""; }, min_subgraph_size};
}

Value from_operator(const std::string& name, const Value& value) {
  set_origin(value, std::make_shared<const std::string>(name));
  return value;
}

// "[a,b]" for a group, and "a,b" for a native part.
std::vector<std::string> layout_of(const Cut& cut) {
  std::vector<std::string> parts;
  for (const Part& part : cut.parts) {
    std::vector<std::string> names;
    for (const Origin& origin : origins_of(part.nodes)) names.push_back(*origin);
    parts.push_back(part.offloaded ? to_text(names) : join(names, ","));
  }
  return parts;
}

std::vector<Tensor> run_once(const Executable& executable, const std::vector<Tensor>& inputs) {
  const Extents hints;
  Workspace workspace;
  std::vector<Tensor> outputs;
  const std::unique_ptr<Session> session = executable.start();
  session->bind(hints, workspace);
  session->run(inputs, outputs, workspace);
  return outputs;
}

TEST(Cut, NeighboursStayApartWhenANativePathJoinsThem) {
  Sketch sketch(1, 1);
  const Value a = from_operator("a", exp(sketch.input({4})));
  const Value b = from_operator("b", tanh(a));
  const Value beside = from_operator("beside", abs(a));
  const Cut cut = cut_graph({from_operator("c", beside + b)}, 1, without_tanh());
  EXPECT_THAT(layout_of(cut), ElementsAre("[a,beside]", "b", "[c]"));
  EXPECT_EQ(cut.parts[0].outputs.size(), 2);
  ASSERT_EQ(cut.refusals.size(), 1);
  EXPECT_EQ(cut.refusals[0].reason, "no tanh");
}

TEST(Cut, AGroupNeedsMoreOfTheModelsOperatorsThanTheMinimum) {
  Sketch sketch(1, 1);
  const Value a = from_operator("a", exp(abs(sketch.input({4})) + 1));
  const Value d = from_operator("d", exp(from_operator("c", abs(from_operator("b", tanh(a))))));
  EXPECT_THAT(layout_of(cut_graph({d}, 1, without_tanh(1))), ElementsAre("a,b", "[c,d]"));
  const Cut native = cut_graph({d}, 1, without_tanh(2));
  EXPECT_THAT(layout_of(native), ElementsAre("a,b,c,d"));
  EXPECT_THAT(native.refusals.back().reason, testing::HasSubstr("min_subgraph_size=2"));
}

TEST(Cut, WhatDependsOnlyOnShapesDoesNotCross) {
  Sketch sketch(1, 1);
  const Value x = sketch.input({4});
  const Value positions = iota(x.dim(0), DType::kFloat32);
  const Cut cut = cut_graph({tanh(x + positions) * positions}, 1, without_tanh());
  ASSERT_EQ(cut.parts.size(), 3);
  for (const Part& part : cut.parts) EXPECT_EQ(part.inputs.size(), 1);
}

// With every kind of output: computed, repeated, an input, a constant, and a node's second.
Values random_graph(Sketch& sketch) {
  Random& random = sketch.choices;
  Values values{sketch.input({2, 3}), sketch.input({2, 3}), sketch.weight({2, 3})};
  const auto any = [&] { return values[random.between(0, std::ssize(values) - 1)]; };
  for (int i = 0; i < 24; ++i) {
    const Value x = any();
    const int64_t kind = random.between(0, 3);
    const Sorted sorted = top_k(x, 1, 3, true);
    values.push_back(kind == 0   ? tanh(x)
                     : kind == 1 ? x + any()
                     : kind == 2 ? flip(x, 1)
                                 : tanh(sorted.values) + sorted.indices);
    from_operator(to_text(i), values.back());
  }
  return {values.back(), any(), any(), any(), values[1], values[2]};
}

TEST(Cut, ThePartsComputeWhatTheWholeDoes) {
  for_each_seed(40, [](uint64_t seed) {
    Sketch sketch(seed, seed);
    const Values outputs = random_graph(sketch);
    const Cut cut = cut_graph(outputs, 2, without_tanh(static_cast<int>(seed % 3)));
    for (size_t i = 1; i < cut.parts.size(); ++i)
      EXPECT_NE(cut.parts[i].offloaded, cut.parts[i - 1].offloaded);
    const auto mixed = mixed::compile(cut, [](const Part& group) {
      if (!group.offloaded) return mixed::compile_natively(group.outputs, true);
      for (const Node* node : topological_order(group.outputs)) EXPECT_NE(name_of(*node), "tanh");
      return reference::compile(group.outputs);
    });
    const std::vector<Tensor> expected = run_once(*reference::compile(outputs), sketch.inputs);
    const std::vector<Tensor> actual = run_once(*mixed, sketch.inputs);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      // A few sums of tanh, whose kernel is good to a few roundings.
      EXPECT_THAT(actual[i].to_vector<float>(),
                  testing::Pointwise(testing::FloatNear(1e-5f), expected[i].to_vector<float>()));
    }
  });
}

}  // namespace
}  // namespace oarlock
