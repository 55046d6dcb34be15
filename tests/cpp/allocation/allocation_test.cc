// Each allocation fails in turn. That gives an error, leaks nothing, and leaves the predictor working.
#include <algorithm>
#include <array>
#include <optional>

#include "failing_allocator.h"
#include "pd_inference_api.h"
#include "predictors.h"
#include "trial.h"

namespace allocation_test {
namespace {

using namespace api_test;

int64_t injected = 0;

class Report : public testing::Environment {
  void TearDown() override {
    std::printf("%s allocations were made to fail\n", std::to_string(injected).c_str());
  }
};
const auto* const kReport = testing::AddGlobalTestEnvironment(new Report);

// Calls `attempt(inject)` until it gets through without a failure. `inject(body)` runs `body` with one.
// Only every `stride`th allocation is tried.
template <class Attempt>
void fail_each_allocation(const Attempt& attempt, int64_t stride = 1) {
  attempt([](const auto& body) { body(); });  // Builds what the process keeps for good.
  for (const bool lasting : {false, true}) {
    bool happened = true;
    for (int64_t first = stride / 2; happened && !testing::Test::HasFailure(); first += stride) {
      const std::pair before(live_blocks(), mapped_bytes());
      attempt([&](const auto& body) {
        const Failure failure(first, lasting);
        try {
          body();
        } catch (const paddle::platform::EnforceNotMet&) {  // NOLINT(bugprone-empty-catch)
        } catch (const std::bad_alloc&) {                   // NOLINT(bugprone-empty-catch)
          // There was no memory for a message either, or it was the caller's own allocation.
        }
        happened = Failure::has_happened();
      });
      const std::pair after(live_blocks(), mapped_bytes());
      ASSERT_EQ(after, before) << "at allocation " << first << (lasting ? " and all after it" : "");
      injected += happened ? 1 : 0;
    }
  }
}

TEST(FailedAllocations, WhileLoadingEachFormat) {
  for (const char* model : {"pictures", "loop", "../formats/linear_pir", "../formats/linear_separate",
                            "../formats/array_loop_pir", "../formats/small.anakin.bin"}) {
    SCOPED_TRACE(model);
    const paddle_infer::Config config = config_of(model);
    fail_each_allocation([&](const auto& inject) { inject([&] { Predictor(config).Clone(); }); });
  }
}

TEST(FailedAllocations, WhileLoadingLeaveNoWrongModel) {
  const paddle_infer::Config config = config_of("pictures");
  const std::vector<float> expected = segment(*Predictor(config).Clone(), 5, 5);
  fail_each_allocation([&](const auto& inject) {
    std::optional<Predictor> predictor;
    inject([&] { predictor.emplace(config); });
    if (predictor) {
      ASSERT_EQ(segment(*predictor, 5, 5), expected);
    }
  });
}

TEST(FailedAllocations, WhileBindingAndRunning) {
  Predictor parent(config_of("pictures", 2));
  const std::vector<float> expected = segment(*parent.Clone(), 160, 160);
  fail_each_allocation([&](const auto& inject) {
    const auto predictor = parent.Clone();
    segment(*predictor, 4, 4);
    inject([&] {
      segment(*predictor, 160, 160);
      predictor->TryShrinkMemory();
    });
    ASSERT_EQ(segment(*predictor, 160, 160), expected);
  });
}

TEST(FailedAllocations, WhileReshapingLeaveNoStaleShape) {
  Predictor parent(config_of("outer"));
  fail_each_allocation([&](const auto& inject) {
    const auto predictor = parent.Clone();
    square_of(*predictor, 8);
    const auto input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
    inject([&] { input->Reshape({2}); });
    input->Reshape({2});
    ASSERT_EQ(input->shape(), std::vector{2});
  });
}

TEST(FailedAllocations, WhileALoopCompilesItsBody) {
  const paddle_infer::Config config = config_of("loop");
  fail_each_allocation([&](const auto& inject) {
    Predictor predictor(config);
    inject([&] { count_to(predictor, 3); });
    ASSERT_EQ(count_to(predictor, 5), 5);
  });
}

// Every call may be given the null pointer of one that failed.
void use_the_c_api(const char* model) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, model);
  PD_CstrDestroy(PD_ConfigSummary(config));
  PD_Predictor* parent = PD_PredictorCreate(config);
  PD_Predictor* predictor = PD_PredictorClone(parent);
  PD_OneDimArrayCstrDestroy(PD_PredictorGetOutputNames(predictor));
  PD_IOInfosDestroy(PD_PredictorGetOutputInfos(predictor));
  PD_Tensor* rows = PD_PredictorGetInputHandle(predictor, "rows");
  std::array<int32_t, 2> shape{3, 1};
  std::array<size_t, 3> offsets{0, 1, 3};
  PD_OneDimArraySize level{offsets.size(), offsets.data()};
  PD_OneDimArraySize* levels = &level;
  PD_TwoDimArraySize lod{1, &levels};
  PD_TensorReshape(rows, shape.size(), shape.data());
  PD_TensorCopyFromCpuFloat(rows, std::array{1.f, 2.f, 3.f}.data());
  PD_TensorSetLod(rows, &lod);
  PD_PredictorRun(predictor);
  PD_TwoDimArraySizeDestroy(PD_TensorGetLod(rows));
  PD_OneDimArrayInt32Destroy(PD_TensorGetShape(rows));
  PD_TensorDestroy(rows);
  PD_PredictorDestroy(predictor);
  PD_PredictorDestroy(parent);
  PD_ConfigDestroy(config);
}

TEST(FailedAllocations, InTheCApi) {
  const std::string model = fixture("sequence");
  log_of([&] {
    PD_PredictorRun(nullptr);  // The thread keeps its last message.
    fail_each_allocation([&](const auto& inject) { inject([&] { use_the_c_api(model.c_str()); }); });
  });
}

// OARLOCK_EVERY_ALLOCATION=1 tries them all, which takes many minutes.
TEST(FailedAllocations, InEveryOperator) {
  const bool all = std::getenv("OARLOCK_EVERY_ALLOCATION") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  for (const std::string& name : oarlock::fuzz::case_names()) {
    SCOPED_TRACE(name);
    std::optional<oarlock::fuzz::Trial> trial;
    try {
      trial.emplace(name);
    } catch (const oarlock::Error&) {
      continue;  // Some cases are there to be refused.
    }
    const auto attempt = [&](const auto& inject) {
      inject([&] {
        try {
          trial->run();
        } catch (const oarlock::Error&) {  // NOLINT(bugprone-empty-catch)
        }
      });
    };
    fail_each_allocation(attempt,
                         all || name.starts_with("linalg/svd") ? 1 : 97 + static_cast<int64_t>(name.size()));
  }
}

}  // namespace
}  // namespace allocation_test
