// A run can be bounded and stopped, and the next one works.
#include <cmath>
#include <future>

#include "pd_inference_api.h"
#include "predictors.h"

namespace api_test {
namespace {

using testing::Each;

class Limits : public testing::TestWithParam<bool> {
 protected:
  static paddle_infer::Config config(const std::string& model) {
    paddle_infer::Config made = config_of(model);
    made.UseReferenceInterpreter(GetParam());
    return made;
  }
};

INSTANTIATE_TEST_SUITE_P(KernelsAndReference, Limits, testing::Bool());

TEST_P(Limits, MemoryBoundsEachRunOfAPredictorAndItsClones) {
  paddle_infer::Config limited = config("outer");
  limited.SetMemoryLimit(3 << 20);
  Predictor predictor(limited);
  const auto clone = predictor.Clone();
  for (Predictor* each : {&predictor, clone.get(), &predictor}) {
    EXPECT_THAT(error_of([&] { square_of(*each, 1024); }), HasSubstr("its memory limit is 3145728"));
    for (int turn = 0; turn < 10; ++turn) EXPECT_EQ(square_of(*each, 256).back(), 1.f / 256);
  }
}

TEST_P(Limits, MemoryCountsTheScratchAsWellAsTheOutputs) {
  paddle_infer::Config limited = config("pictures");
  limited.SetMemoryLimit(2 << 20);
  Predictor predictor(limited);
  EXPECT_THAT(error_of([&] { segment(predictor, 256, 256); }), HasSubstr("memory limit"));
  EXPECT_EQ(segment(predictor, 8, 8).size(), 64);
}

TEST_P(Limits, MemoryThatALoopHasDroppedDoesNotCount) {
  paddle_infer::Config limited = config("loop");
  // Room for one turn's scratch memory, but not for a byte from every turn.
  limited.SetMemoryLimit(16000);
  Predictor predictor(limited);
  EXPECT_EQ(count_to(predictor, 20000), 20000);
}

TEST_P(Limits, ARunThatNoMachineCanHoldIsRefused) {
  Predictor predictor(config("outer"));
  EXPECT_THAT(error_of([&] { square_of(predictor, 1 << 22); }), HasSubstr("there is no room"));
  EXPECT_THAT(square_of(predictor, 2), Each(0.5f));
}

TEST_P(Limits, TimeStopsAnEndlessLoop) {
  paddle_infer::Config limited = config("loop");
  limited.SetTimeLimit(0.05);
  Predictor predictor(limited);
  EXPECT_THAT(error_of([&] { count_to(predictor, kForever); }), HasSubstr("time limit of 0.05 s"));
  // A busy machine may take as long over a short run.
  while (!error_of([&] { EXPECT_EQ(count_to(predictor, 3), 3); }).empty()) continue;
}

TEST_P(Limits, AnotherThreadCancelsOneRun) {
  Predictor predictor(config("loop"));
  const auto clone = predictor.Clone();
  EXPECT_FALSE(predictor.Cancel());
  for (int turn = 0; turn < 5; ++turn) {
    auto error = std::async([&] { return error_of([&] { count_to(predictor, kForever); }); });
    EXPECT_FALSE(clone->Cancel());
    cancel_next_run(predictor);
    EXPECT_THAT(error.get(), HasSubstr("cancelled"));
    EXPECT_EQ(count_to(predictor, 3), 3);
  }
}

TEST_P(Limits, ACancelledNetworkGivesTheSameAnswerNextTime) {
  Predictor predictor(config("pictures"));
  const std::vector<float> expected = segment(predictor, 24, 24);
  auto error = std::async([&] {
    return error_of([&] {
      while (true) segment(predictor, 24, 24);
    });
  });
  cancel_next_run(predictor);
  EXPECT_THAT(error.get(), HasSubstr("cancelled"));
  EXPECT_EQ(segment(predictor, 24, 24), expected);
}

TEST(LimitSettings, MustNotBeNegative) {
  paddle_infer::Config config = config_of("loop");
  config.SetTimeLimit(std::nan(""));
  EXPECT_THAT(error_of([&] { Predictor{config}; }), HasSubstr("the time limit nan"));
  config.SetMemoryLimit(-1);
  EXPECT_THAT(error_of([&] { Predictor{config}; }), HasSubstr("the memory limit -1"));
}

// The message of a run of the model "loop" through the C API.
std::string run_from_c(PD_Predictor* predictor, int64_t turns) {
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, "turns");
  int32_t extent = 1;
  PD_TensorReshape(input, 1, &extent);
  PD_TensorCopyFromCpuInt64(input, &turns);
  PD_TensorDestroy(input);
  return PD_PredictorRun(predictor) != 0 ? "" : PD_GetLastError();
}

TEST(LimitSettings, ServeC) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, fixture("loop").c_str());
  PD_Predictor* unlimited = PD_PredictorCreate(config);
  PD_ConfigSetTimeLimit(config, 0.01);
  PD_Predictor* hurried = PD_PredictorCreate(config);
  PD_ConfigSetTimeLimit(config, 0);
  PD_ConfigSetMemoryLimit(config, 1);
  PD_Predictor* cramped = PD_PredictorCreate(config);
  log_of([&] {
    EXPECT_THAT(run_from_c(hurried, kForever), HasSubstr("time limit"));
    EXPECT_THAT(run_from_c(cramped, 1), HasSubstr("memory limit"));
    auto error = std::async(run_from_c, unlimited, kForever);
    while (PD_PredictorCancel(unlimited) == 0) std::this_thread::yield();
    EXPECT_THAT(error.get(), HasSubstr("cancelled"));
  });
  EXPECT_EQ(run_from_c(unlimited, 3), "");
  for (PD_Predictor* predictor : {unlimited, hurried, cramped}) PD_PredictorDestroy(predictor);
  PD_ConfigDestroy(config);
}

}  // namespace
}  // namespace api_test
