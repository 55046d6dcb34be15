// Models and contexts, on programs built by hand.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "graph_testing.h"
#include "runtime/context.h"
#include "runtime/plan.h"
#include "runtime/segment.h"

namespace oarlock {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Ids = std::vector<VariableId>;
using Attributes = decltype(Operation::attributes);
using Tensors = std::vector<Tensor>;

Tensor floats(const std::vector<float>& values) { return Tensor::of(values); }
Tensor integers(const Shape& values) { return Tensor::of(values); }
std::vector<float> numbers(const Tensor& tensor) { return tensor.to_vector<float>(); }

// Writes a program in PIR's dialect. A result is named after its operator, and the latest has the name.
class Writer {
 public:
  VariableId input(const Shape& shape, DType dtype = DType::kFloat32) {
    program_.main.arguments.push_back(add({format("input{}", program_.main.arguments.size()), dtype, shape}));
    return program_.main.arguments.back();
  }

  VariableId weight(WeightPtr weight) { return add({.name = "weight", .weight = std::move(weight)}); }
  VariableId weight(const Tensor& tensor) { return weight(std::make_shared<Weight>(tensor)); }

  VariableId operator()(const std::string& type, const Ids& operands, Attributes attributes = {}) {
    const VariableId result =
        add({.name = type, .is_array = type == "create_array" || type == "array_write"});
    Operation operation{type, Dialect::kPir, {}, {{"", {result}}}, std::move(attributes)};
    for (const VariableId operand : operands) operation.inputs.push_back({"", {operand}});
    block_->operations.push_back(std::move(operation));
    return result;
  }

  // for (i = 0; i < turns; ++i) state = body(i, state)
  VariableId repeat(VariableId turns, VariableId initial,
                    const std::function<VariableId(VariableId, VariableId)>& body) {
    const VariableId zero = weight(integers({0}));
    const VariableId condition = (*this)("less_than", {zero, turns});
    const Variable state{.name = "state", .is_array = program_.variables[initial].is_array};
    Block inner{{add({"i"}), add(state)}};
    Block* outer = std::exchange(block_, &inner);
    const VariableId next = body(inner.arguments[0], inner.arguments[1]);
    const VariableId counter = (*this)("increment", {inner.arguments[0]});
    inner.yields = {(*this)("less_than", {counter, turns}), counter, next};
    block_ = outer;
    const Ids results{add({"turns"}), add(state)};
    block_->operations.push_back(
        {"while", Dialect::kPir, {{"", {condition}}, {"", {zero, initial}}}, {{"", results}}, {}, {inner}});
    return results[1];
  }

  std::shared_ptr<const Model> model(const Ids& outputs, const ModelOptions& options = {}) const {
    Program program = program_;
    program.main.yields = outputs;
    for (const VariableId output : outputs) program.output_names.push_back(program.variables[output].name);
    return std::make_shared<Model>(std::move(program), options);
  }

 private:
  VariableId add(Variable variable) {
    program_.variables.push_back(std::move(variable));
    return static_cast<VariableId>(program_.variables.size() - 1);
  }

  Program program_{.version = 3000000};
  Block* block_ = &program_.main;
};

Tensors run(Context& context, const Tensors& inputs) {
  std::vector<LodTensor> fed;
  for (const Tensor& input : inputs) fed.push_back({input});
  std::vector<LodTensor> outputs;
  context.run(fed, outputs);
  Tensors results;
  for (const LodTensor& output : outputs) results.push_back(output.tensor);
  return results;
}

// Those that the model keeps of its first segment, latest first.
std::vector<const Segment*> variants(const Model& model) {
  struct Listed {};
  std::vector<const Segment*> all;
  const auto note = [&](const Segment& segment) {
    all.push_back(&segment);
    return false;
  };
  EXPECT_THROW(model.plan().segment(model.plan().main().instructions[0], note,
                                    []() -> std::shared_ptr<const Segment> { throw Listed(); }),
               Listed);
  return all;
}

// How often steps whose kernel or origin has `text` ran since the profile was last taken.
int64_t calls(const Profile& profile, const std::string& text) {
  int64_t count = 0;
  for (const Profile::Step& step : profile.steps()) {
    if ((step.kernel + step.origin).find(text) != std::string::npos) count += step.calls;
  }
  return count;
}

TEST(Variants, ANewExtentIsOnlyBound) {
  Writer op;
  const VariableId product =
      op("matmul", {op.input({-1, 2}), op.weight(Tensor::of<float>({1, 2, 3, 4}, {2, 2}))});
  Context context(op.model({op("relu", {product})}), {.profile = true});
  const std::vector<const Segment*> at_load = variants(*context.model());
  ASSERT_EQ(at_load.size(), 1);
  for (const int64_t rows : {1, 5, 5, 0, 300}) {
    EXPECT_EQ(run(context, {Random(1).floats({rows, 2})})[0].shape(), (Shape{rows, 2}));
  }
  EXPECT_EQ(variants(*context.model()), at_load);
  EXPECT_EQ(calls(context.take_profile(), "bind"), 4);
}

TEST(Variants, AShapeGivenAsATensorIsOnlyBound) {
  Writer op;
  const Ids inputs{op.input({-1}), op.input({2}, DType::kInt64)};
  Context context(op.model({op("reshape", inputs)}));
  for (const Shape& shape : {Shape{2, 6}, Shape{4, 3}, Shape{3, 7}}) {
    EXPECT_EQ(run(context, {Random(1).floats({shape[0] * shape[1]}), integers(shape)})[0].shape(), shape);
  }
  EXPECT_EQ(variants(*context.model()).size(), 1);
}

TEST(Variants, AGuardMissCompilesAnotherAndKeepsTheFirst) {
  Writer op;
  Context context(op.model({op("add", {op.input({3}), op.input({3})})}));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(numbers(run(context, {floats({1, 2}), floats({10, 20})})[0]), ElementsAre(11, 22));
    EXPECT_THAT(numbers(run(context, {floats({1, 2}), floats({10})})[0]), ElementsAre(11, 12));
    EXPECT_EQ(variants(*context.model()).size(), 2);
  }
}

TEST(Variants, AreBounded) {
  Writer op;
  const auto model = op.model({op("abs", {op.input({-1})})});
  Context early(model);
  Context context(model);
  EXPECT_THAT(numbers(run(early, {floats({-1})})[0]), ElementsAre(1));
  for (size_t turn = 0; turn < 3 * kMaxVariants; ++turn) {
    const Shape shape(2 + turn % (kMaxVariants + 2), 1);
    const Tensor result = run(context, {Tensor::of<float>({-2}, shape)})[0];
    EXPECT_EQ(result.shape(), shape);
    EXPECT_THAT(numbers(result), ElementsAre(2));
  }
  EXPECT_EQ(variants(*model).size(), kMaxVariants);
  EXPECT_THAT(numbers(run(early, {floats({-3, 4})})[0]), ElementsAre(3, 4));
}

TEST(Variants, RecoverWeightsFromTheirPackedForm) {
  const Tensor matrix = Random(1).floats({70, 67});
  int reads = 0;
  const auto weight = std::make_shared<Weight>(DType::kFloat32, matrix.shape(), [&] {
    ++reads;
    return matrix.clone();
  });
  Writer op;
  Context context(op.model({op("matmul", {op.input({-1, 70}), op.weight(weight)})}));
  EXPECT_EQ(reads, 1);
  EXPECT_TRUE(weight->tensor().is_sole_owner()) << "the plain elements are still held";
  EXPECT_EQ(numbers(weight->tensor()), numbers(matrix));

  const Tensor first_row = Tensor::zeros(DType::kFloat32, {70});
  first_row.data<float>()[0] = 1;
  EXPECT_THAT(numbers(run(context, {first_row})[0]), testing::ElementsAreArray(matrix.data<float>(), 67));
  EXPECT_EQ(variants(*context.model()).size(), 2);
  EXPECT_EQ(reads, 1);
}

TEST(Segments, EndWhereAShapeDependsOnData) {
  Writer op;
  const VariableId x = op.input({-1});
  const VariableId count =
      op("cast", {op("abs", {op.input({1})})}, {{"dtype", std::vector<std::string>{"int64"}}});
  Context context(op.model({op("abs", {op("tile", {x, count})})}));
  EXPECT_THAT(numbers(run(context, {floats({-1, 2}), floats({-2})})[0]), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(numbers(run(context, {floats({-5}), floats({3})})[0]), ElementsAre(5, 5, 5));
  EXPECT_THAT(variants(*context.model()), ElementsAre(testing::Property(&Segment::end, 2)));
}

TEST(Segments, ResumeAfterAnEagerOperation) {
  Writer op;
  const VariableId x = op("relu", {op.input({-1})});
  Context context(op.model({op("gather", {x, op("nonzero", {x})})}));
  EXPECT_THAT(numbers(run(context, {floats({3, -1, 4})})[0]), ElementsAre(3, 4));
  EXPECT_THAT(numbers(run(context, {floats({-3, -1})})[0]), ElementsAre());
  EXPECT_THAT(numbers(run(context, {floats({-3, 7})})[0]), ElementsAre(7));
}

TEST(Loops, MayChangeShapesOrNeverTurn) {
  Writer op;
  const Ids inputs{op.input({1}, DType::kInt64), op.input({-1})};
  const VariableId twice = op.weight(integers({2}));
  const VariableId result = op.repeat(inputs[0], inputs[1], [&](VariableId, VariableId x) {
    return op("add", {op("tile", {x, twice}), op.weight(floats({1}))});
  });
  Context context(op.model({result}));
  for (const int64_t turns : {3, 0, 12, 1}) {
    EXPECT_EQ(numbers(run(context, {integers({turns}), floats({5})})[0]),
              std::vector<float>(size_t{1} << turns, static_cast<float>(5 + turns)));
  }
}

TEST(Loops, ComputeInvariantsOnceAndOnlyIfTheyTurn) {
  Writer op;
  const Ids inputs{op.input({1}, DType::kInt64), op.input({-1}), op.input({1}, DType::kInt64)};
  const VariableId total = op.repeat(inputs[0], op.weight(floats({0})), [&](VariableId, VariableId outer) {
    return op.repeat(inputs[0], outer, [&](VariableId, VariableId sum) {
      return op("add", {sum, op("gather", {inputs[1], inputs[2]})});
    });
  });
  for (const bool optimize : {true, false}) {
    Context context(op.model({total}, {.optimize = optimize}), {.profile = true});
    EXPECT_THAT(numbers(run(context, {integers({3}), floats({1, 10}), integers({1})})[0]), ElementsAre(90));
    EXPECT_THAT(numbers(run(context, {integers({0}), floats({1, 10}), integers({99})})[0]), ElementsAre(0));
    const int64_t gathers = calls(context.take_profile(), "gather [");
    EXPECT_THAT(gathers,
                optimize ? testing::Matcher<int64_t>(AllOf(testing::Ge(1), testing::Le(3))) : testing::Eq(9));
  }
}

TEST(Loops, ChangeAnArrayInPlace) {
  Writer op;
  const VariableId turns = op.input({1}, DType::kInt64);
  const VariableId x = op.input({1});
  const VariableId filled = op.repeat(turns, op("create_array", {}), [&](VariableId i, VariableId array) {
    return op("array_write", {array, op("abs", {x}), i});
  });
  Context context(op.model({op("array_length", {filled})}));

  // Copying the array on each turn would make five billion copies of entries, and the test would not end.
  constexpr int64_t kTurns = 100'000;
  EXPECT_EQ(run(context, {integers({kTurns}), floats({1})})[0].item<int64_t>(), kTurns);
}

TEST(Arrays, AreCopiedIfTheOldOneIsStillRead) {
  Writer op;
  const Ids inputs{op.input({1}), op.input({1})};
  const VariableId zero = op.weight(integers({0}));
  const VariableId before = op("array_write", {op("create_array", {}), inputs[0], zero});
  const VariableId after = op("array_write", {before, inputs[1], zero});
  Context context(op.model({op("array_read", {before, zero}), op("array_read", {after, zero})}));
  const Tensors results = run(context, {floats({1}), floats({2})});
  EXPECT_THAT(numbers(results[0]), ElementsAre(1));
  EXPECT_THAT(numbers(results[1]), ElementsAre(2));
}

TEST(Outputs, MayBeChosenAndThenNeedOnlyTheirOwnInputs) {
  Writer op;
  const VariableId magnitude = op("abs", {op.input({-1})});
  const VariableId last = op("no_such_operator", {magnitude, op.input({-1})});
  EXPECT_THAT([&] { op.model({last}); }, ThrowsMessage<Error>(HasSubstr("no_such_operator")));
  EXPECT_THAT([&] { op.model({last}, {.outputs = {"absent"}}); }, ThrowsMessage<Error>(HasSubstr("absent")));
  Context context(op.model({last}, {.outputs = {"abs"}}));
  EXPECT_FALSE(context.model()->inputs()[1].needed);
  EXPECT_THAT(numbers(run(context, {floats({-2}), Tensor()})[0]), ElementsAre(2));
}

TEST(Outputs, ShareTheirElementsWithNothing) {
  Writer op;
  const VariableId x = op.input({1});
  const VariableId magnitude = op("abs", {x});
  Context context(
      op.model({x, op.weight(floats({7})), magnitude, magnitude, op("abs", {op.weight(floats({-8}))})}));
  const Tensor input = floats({-1});
  for (int round = 0; round < 2; ++round) {
    std::vector<float> seen;
    for (const Tensor& output : run(context, {input}))
      seen.push_back(std::exchange(*output.data<float>(), 99));
    EXPECT_THAT(seen, ElementsAre(-1, 7, 1, 1, 8));
  }
}

TEST(Errors, LeaveTheContextUsable) {
  Writer op;
  const Ids inputs{op.input({2}), op.input({2}, DType::kInt64), op.input({1}, DType::kInt64)};
  const VariableId result = op.repeat(inputs[2], inputs[0], [&](VariableId, VariableId x) {
    return op("add", {x, op("gather", {x, inputs[1]})});
  });
  Context context(op.model({result}));
  const Tensor x = floats({1, 2});
  const Tensor turns = integers({2});
  const std::vector<std::pair<Tensors, std::string>> faults{
      {{x, integers({0, 55}), turns}, "55"},
      {{x, integers({0, 1, 0}), turns}, "the model declares [2]"},
      {{x, x, turns}, "is float32, but the model takes int64"},
      {{x, Tensor(), turns}, "\"input1\" has no data"},
      {{x, integers({0, 1}), integers({1, 2})}, "the condition must be one value"},
      {{x}, "takes 3 inputs"},
  };
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { run(context, fault.first); }, ThrowsMessage<Error>(HasSubstr(fault.second)));
    EXPECT_THAT(numbers(run(context, {x, integers({1, 0}), turns})[0]), ElementsAre(6, 6));
  }
}

// Large enough to use threads. With x = 1 throughout, each result is kWidth.
constexpr int64_t kWidth = 128;

Tensor ones(const Shape& shape) { return Tensor::of(std::vector<float>(element_count(shape), 1), shape); }

std::shared_ptr<const Model> summing_model() {
  Writer op;
  return op.model({op("abs", {op("matmul", {op.input({-1, kWidth}), op.weight(ones({kWidth, kWidth}))})})});
}

bool sums_correctly(Context& context, int64_t rows, size_t extra_axes = 0) {
  Shape shape(extra_axes, 1);
  shape.insert(shape.end(), {rows, kWidth});
  return numbers(run(context, {ones(shape)})[0]) == std::vector<float>(rows * kWidth, kWidth);
}

TEST(Contexts, ShareAModelAcrossThreadsWhileItCompiles) {
  const auto model = summing_model();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([=] {
      Context context(model, {.threads = 2});
      for (int turn = 0; turn < 30; ++turn)
        EXPECT_TRUE(sums_correctly(context, 40 + turn, (thread + turn) % (kMaxVariants + 2)));
    });
  }
}

TEST(Contexts, WorkAfterShrinking) {
  Context context(summing_model());
  EXPECT_TRUE(sums_correctly(context, 600));
  EXPECT_GT(context.shrink(), 0);
  EXPECT_EQ(context.shrink(), 0);
  EXPECT_TRUE(sums_correctly(context, 600));
}

TEST(Contexts, WorkInAForkedChild) {
  Context context(summing_model(), {.threads = 2});
  ASSERT_TRUE(sums_correctly(context, 200));
  const pid_t child = fork();
  if (child == 0) _exit(sums_correctly(context, 200) && sums_correctly(context, 300, 1) ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(sums_correctly(context, 200));
}

}  // namespace
}  // namespace oarlock
