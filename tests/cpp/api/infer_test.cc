// The namespace paddle_infer.
#include <algorithm>
#include <functional>
#include <numeric>

#include "support.h"

namespace api_test {
namespace {

using paddle_infer::Config;
using paddle_infer::PlaceType;
using paddle_infer::Predictor;
using paddle_infer::Tensor;

void feed(Predictor& predictor, const std::string& name, const std::vector<float>& values, int columns) {
  const auto input = predictor.GetInputHandle(name);
  input->Reshape({static_cast<int>(values.size()) / columns, columns});
  input->CopyFromCpu(values.data());
}

void feed_recorded(Predictor& predictor) {
  feed(predictor, "x", recorded("x"), 3);
  feed(predictor, "y", recorded("y"), 2);
}

std::unique_ptr<Tensor> first_output(Predictor& predictor) {
  return predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
}

std::vector<float> read(const Tensor& tensor) {
  const std::vector<int> shape = tensor.shape();
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>()));
  tensor.CopyToCpu(values.data());
  return values;
}

void expect_right_answer(Predictor& predictor) {
  feed_recorded(predictor);
  ASSERT_TRUE(predictor.Run());
  EXPECT_EQ(read(*first_output(predictor)), recorded("sum"));
}

class Infer : public testing::Test {
 protected:
  Config config{fixture("dense")};
  std::shared_ptr<Predictor> predictor = paddle_infer::CreatePredictor(config);
  std::unique_ptr<Tensor> x = predictor->GetInputHandle("x");
  std::unique_ptr<Tensor> sum = first_output(*predictor);
};

TEST_F(Infer, DescribesTheModel) {
  EXPECT_THAT(predictor->GetInputNames(), ElementsAre("y", "x"));
  EXPECT_THAT(predictor->GetInputTensorShape()["x"], ElementsAre(-1, 3));
  EXPECT_EQ(predictor->GetOutputTypes()[predictor->GetOutputNames()[1]], paddle_infer::INT64);
  EXPECT_THAT(sum->shape(), ElementsAre(0));
  EXPECT_THAT(paddle_infer::GetVersion(), testing::StartsWith("version: 3.0.0\n"));
}

TEST_F(Infer, LoadsFromFilesPrefixesAndBuffers) {
  const std::string program = contents(fixture("dense/model.pdmodel"));
  const std::string weights = contents(fixture("dense/model.pdiparams"));
  Config from_memory;
  from_memory.SetModelBuffer(program.data(), program.size(), weights.data(), weights.size());
  for (const Config& each :
       {from_memory, config, Config(fixture("dense/model")), Config(fixture("dense"), "model"),
        Config(fixture("dense/model.pdmodel")), Config(fixture("dense/model.pdmodel"), "")}) {
    Predictor loaded(each);
    expect_right_answer(loaded);
    EXPECT_EQ(loaded.Clone()->GetSerializedProgram(), program);
  }
  EXPECT_THAT(error_of([] { paddle_infer::CreatePredictor(Config()); }), HasSubstr("names no model"));
}

TEST_F(Infer, FilesReplaceAFolderUnlessTheyAreEmpty) {
  config.SetModel("", "");
  expect_right_answer(*paddle_infer::CreatePredictor(config));
  config.SetModel(fixture("sequence/model.pdmodel"), "");
  EXPECT_THAT(Predictor(config).GetInputNames(), ElementsAre("rows"));
}

TEST_F(Infer, TheWeightsFileServesAnyModelButAFolder) {
  config.SetParamsFile("absent");
  expect_right_answer(*paddle_infer::CreatePredictor(config));
  config.SetModel(fixture("dense/model.pdmodel"));
  EXPECT_THAT(error_of([&] { paddle_infer::CreatePredictor(config); }), HasSubstr("cannot open \"absent\""));

  Config replaced("earlier.pdmodel", "earlier.pdiparams");
  replaced.SetModel(fixture("dense/model.pdmodel"));
  expect_right_answer(*paddle_infer::CreatePredictor(replaced));
}

TEST_F(Infer, HandlesSurviveRunsShapesShrinkingAndThePredictor) {
  feed(*predictor, "x", {1, 0, 0}, 3);
  feed(*predictor, "y", {0, 0}, 2);
  predictor->Run();
  EXPECT_THAT(read(*sum), ElementsAre(1, 0));
  feed_recorded(*predictor);
  predictor->TryShrinkMemory();
  predictor->Run();
  predictor->Run();
  predictor->ClearIntermediateTensor();
  predictor.reset();
  EXPECT_EQ(read(*sum), recorded("sum"));
}

TEST_F(Infer, MutableDataStaysInPlaceAndIsReadByEachRun) {
  feed_recorded(*predictor);
  auto* values = x->mutable_data<float>(PlaceType::kCPU);
  feed(*predictor, "y", {0, 0}, 2);
  x->Reshape({1, 3});
  EXPECT_EQ(x->mutable_data<float>(PlaceType::kCPU), values);
  for (const float value : {1.f, 7.f}) {
    std::ranges::copy(std::vector<float>{value, 0, 0}, values);
    predictor->Run();
    PlaceType place = PlaceType::kUNK;
    int size = 0;
    EXPECT_EQ(sum->data<float>(&place, &size)[0], value);
    EXPECT_EQ(size, 2);
    EXPECT_EQ(place, PlaceType::kCPU);
  }
}

TEST_F(Infer, SharedMemoryIsReadInPlaceAndNeverWritten) {
  std::vector<float> shared{1, 0, 0}, result(2);
  feed(*predictor, "y", {0, 0}, 2);
  x->ShareExternalData(shared.data(), {1, 3}, PlaceType::kCPU);
  sum->ShareExternalData(result.data(), {1, 2}, PlaceType::kCPU);
  EXPECT_EQ(x->data<float>(nullptr, nullptr), shared.data());
  shared[0] = 4;
  predictor->Run();
  EXPECT_THAT(result, ElementsAre(4, 0));

  feed(*predictor, "x", {9, 0, 0}, 3);
  EXPECT_EQ(shared[0], 4);
  feed_recorded(*predictor);
  EXPECT_THAT(error_of([&] { predictor->Run(); }), HasSubstr("does not fit the float32[1,2]"));
}

TEST_F(Infer, AResultMayBeSharedWithTheNextRun) {
  feed_recorded(*predictor);
  predictor->Run();
  const auto y = predictor->GetInputHandle("y");
  for (int round = 0; round < 5; ++round) {
    const std::vector<float> before = read(*sum);
    y->ShareExternalData(sum->data<float>(nullptr, nullptr), sum->shape(), PlaceType::kCPU);
    predictor->Run();
    EXPECT_EQ(read(*y), before);
    std::vector<float> expected = recorded("hidden");
    std::ranges::transform(expected, before, expected.begin(), std::plus());
    EXPECT_EQ(read(*sum), expected);
  }
}

TEST_F(Infer, MisuseIsExplainedAndTheNextRunWorks) {
  const float value = 0;
  int64_t room[4];
  EXPECT_THAT(error_of([&] { predictor->GetInputHandle("z"); }), HasSubstr("its inputs are [y,x]"));
  EXPECT_THAT(error_of([&] { predictor->Run(); }), HasSubstr("\"y\" has no data"));
  EXPECT_THAT(error_of([&] { x->CopyFromCpu(&value); }), HasSubstr("no shape"));
  EXPECT_THAT(error_of([&] { x->Reshape({-1, 3}); }), HasSubstr("negative"));
  EXPECT_THAT(error_of([&] { sum->Reshape({1}); }), HasSubstr("is an output"));
  expect_right_answer(*predictor);
  EXPECT_THAT(error_of([&] { sum->CopyToCpu(room); }), HasSubstr("cannot be read as int64"));
  EXPECT_THAT(error_of([&] { x->CopyFromCpu<float>(nullptr); }), HasSubstr("null"));
  EXPECT_THAT(error_of([&] { x->mutable_data<float>(PlaceType::kGPU); }), HasSubstr("kCPU"));

  x->Reshape({1 << 30, 1 << 17});
  EXPECT_THAT(error_of([&] { x->mutable_data<float>(PlaceType::kCPU); }), HasSubstr("no room"));
  EXPECT_THAT(error_of([&] { predictor->Run(); }), HasSubstr("\"x\" has no data"));
  EXPECT_THAT(error_of([&] { read(*sum); }), HasSubstr("needs a run that succeeds"));
  expect_right_answer(*predictor);
}

TEST_F(Infer, RefusesACopyThatAnotherThreadHasOutgrown) {
  feed(*predictor, "y", {0, 0}, 2);
  std::vector<float> row(3);
  x->Reshape({1, 3});
  x->CopyFromCpu(row.data());
  predictor->Run();
  EXPECT_THAT(sum->shape(), ElementsAre(1, 2));
  on_threads(1, [&](int) { expect_right_answer(*predictor); });
  EXPECT_THAT(error_of([&] { sum->CopyToCpu(row.data()); }), HasSubstr("another thread"));
  EXPECT_THAT(error_of([&] { x->CopyFromCpu(row.data()); }), HasSubstr("another thread"));
  EXPECT_EQ(read(*sum), recorded("sum"));
}

TEST_F(Infer, APoolServesAThreadWithEachPredictor) {
  paddle_infer::services::PredictorPool pool(config, 3);
  on_threads(3, [&](int index) { expect_right_answer(*pool.Retrieve(index)); });
  EXPECT_EQ(pool.Retrive(1), pool.Retrieve(1));
  EXPECT_THAT(error_of([&] { pool.Retrieve(3); }), HasSubstr("has 3 predictors"));
  EXPECT_THAT(error_of([&] { const paddle_infer::services::PredictorPool empty(config, 0); }),
              HasSubstr("not 0"));
}

TEST_F(Infer, EverySettingGivesTheSameAnswer) {
  const std::vector<std::function<void()>> changes{
      [&] { config.SetCpuMathLibraryNumThreads(64); }, [&] { config.SwitchIrOptim(false); },
      [&] { config.EnableAnakinEngine(); }, [&] { config.UseReferenceInterpreter(); }};
  for (const auto& change : changes) {
    change();
    expect_right_answer(*paddle_infer::CreatePredictor(config));
  }
}

TEST(Config, RemembersSettingsInGettersCopiesAndTheSummary) {
  Config config;
  EXPECT_EQ(config.cpu_math_library_num_threads(), 1);
  config.SetMkldnnCacheCapacity(17);
  config.DisableONEDNN();
  config.SetTRTDynamicShapeInfo({{"x", {1, 3}}}, {{"x", {8, 3}}}, {{"x", {4, 3}}});
  config.pass_builder()->SetPasses({"first", "second"});
  config.pass_builder()->InsertPass(1, "between");
  const Config copy = config;
  config.pass_builder()->DeletePass(0);

  EXPECT_FALSE(copy.mkldnn_enabled());
  EXPECT_THAT(copy.pass_builder()->AllPasses(), ElementsAre("first", "between", "second"));
  EXPECT_THAT(config.pass_builder()->AllPasses(), ElementsAre("between", "second"));
  EXPECT_THAT(config.Summary(),
              AllOf(testing::ContainsRegex("mkldnn_cache_capacity +17"), HasSubstr("x:[8,3]"),
                    testing::ContainsRegex("deleted_passes +.first.")));
}

TEST(Config, AnAbsentDeviceLogsOneLine) {
  Config config(fixture("dense"));
  const std::string log = log_of([&] {
    config.EnableUseGpu(500, 1);
    config.EnableTensorRtEngine();
    expect_right_answer(*paddle_infer::CreatePredictor(config));
  });
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_FALSE(config.use_gpu());
  EXPECT_EQ(config.gpu_device_id(), 1);
  EXPECT_THAT(log_of([&] { config.EnableXpu(); }), HasSubstr("xpu"));
}

}  // namespace
}  // namespace api_test
