// Faults in users' own operators. test_custom_operators.py holds the example's answers to Paddle's.
#include "oarlock_operator.h"
#include "support.h"

namespace api_test {
namespace {

namespace custom = oarlock::custom;

// With these the model's second output is one zero.
custom::Operator idle_sift() {
  return {"sift",
          {"X"},
          {"Values", "Positions"},
          {"limit", "side", "unset"},
          [](const custom::Arguments&) {
            return std::vector<custom::Type>{{paddle_infer::FLOAT32, {1}}, {paddle_infer::INT64, {1}}};
          },
          [](const custom::Arguments&, const std::vector<custom::Output>&) {}};
}

std::shared_ptr<paddle_infer::Predictor> load_with(const custom::Operator& sift) {
  oarlock::register_operator({"blend", {"Terms@VECTOR"}, {"Out"}, {}, nullptr, idle_sift().function});
  oarlock::register_operator(sift);
  return paddle_infer::CreatePredictor(paddle_infer::Config(OARLOCK_FIXTURES "/custom/pir"));
}

int64_t first_position(paddle_infer::Predictor& predictor) {
  const std::vector<float> x{1, 2, 3};
  predictor.GetInputHandle("x")->Reshape({1, 3});
  predictor.GetInputHandle("x")->CopyFromCpu(x.data());
  predictor.Run();
  int64_t position = -1;
  predictor.GetOutputHandle(predictor.GetOutputNames()[1])->CopyToCpu(&position);
  return position;
}

std::string failure_with(const custom::Operator& sift) {
  return error_of([&] { first_position(*load_with(sift)); });
}

TEST(CustomOperator, AnExceptionFailsOneRun) {
  custom::Operator sift = idle_sift();
  sift.function = [calls = 0](const custom::Arguments&, const std::vector<custom::Output>& outputs) mutable {
    if (++calls == 1) throw std::runtime_error("no luck");
    *outputs[1].data<int64_t>() += calls;
  };
  const auto predictor = load_with(sift);
  EXPECT_THAT(error_of([&] { first_position(*predictor); }), AllOf(HasSubstr("sift"), HasSubstr("no luck")));
  EXPECT_EQ(first_position(*predictor), 2);
}

TEST(CustomOperator, AccessorsRefuseWhatIsNotThere) {
  const auto failure_of = [](const std::function<void(const custom::Arguments&)>& read) {
    custom::Operator sift = idle_sift();
    sift.function = [read](const custom::Arguments& arguments, const auto&) { read(arguments); };
    return failure_with(sift);
  };
  EXPECT_THAT(failure_of([](const auto& given) { given.number("unset"); }), HasSubstr("the model lacks it"));
  EXPECT_THAT(failure_of([](const auto& given) { given.number("side"); }),
              HasSubstr("side is not one value"));
  EXPECT_THAT(failure_of([](const custom::Arguments& given) { given.input("X").data<const double>(); }),
              HasSubstr("another type"));
}

TEST(CustomOperator, AWrongShapeRuleIsAnError) {
  const auto failure_of = [](const std::vector<custom::Type>& types) {
    custom::Operator sift = idle_sift();
    sift.shape_rule = [types](const custom::Arguments&) { return types; };
    return failure_with(sift);
  };
  EXPECT_THAT(failure_of({}), HasSubstr("gave 0 types"));
  EXPECT_THAT(failure_of({{paddle_infer::FLOAT32, {-1}}}), AllOf(HasSubstr("shape rule"), HasSubstr("-1")));
  EXPECT_THAT(failure_of({{static_cast<paddle_infer::DataType>(99), {1}}}), HasSubstr("99"));
}

TEST(CustomOperator, ADefinitionNeedsAFunction) {
  custom::Operator sift = idle_sift();
  sift.function = nullptr;
  EXPECT_THAT(failure_with(sift), HasSubstr("sift has no function"));
}

TEST(CustomOperator, ThreadsRegisterLoadAndRunAtOnce) {
  on_threads(4, [](int) {
    for (int round = 0; round < 8; ++round) EXPECT_EQ(first_position(*load_with(idle_sift())), 0);
  });
}

}  // namespace
}  // namespace api_test
