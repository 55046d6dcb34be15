// The API of 2018, and the zero-copy one of 1.x.
#include <algorithm>
#include <cstring>

#include "support.h"

namespace api_test {
namespace {

using paddle::CreatePaddlePredictor;
using paddle::PaddleBuf;
using paddle::PaddleEngineKind;
using paddle::PaddleTensor;
using Tensors = std::vector<PaddleTensor>;

PaddleTensor tensor_of(const std::string& name, const std::vector<float>& values, int columns) {
  PaddleTensor tensor{.name = name,
                      .shape = {static_cast<int>(values.size()) / columns, columns},
                      .data = PaddleBuf(values.size() * sizeof(float)),
                      .dtype = paddle::FLOAT32};
  std::ranges::copy(values, static_cast<float*>(tensor.data.data()));
  return tensor;
}

PaddleTensor x() { return tensor_of("x", recorded("x"), 3); }
PaddleTensor y() { return tensor_of("y", recorded("y"), 2); }

template <class T = float>
std::vector<T> values_of(const PaddleTensor& tensor) {
  const auto* first = static_cast<const T*>(tensor.data.data());
  return {first, first + tensor.data.length() / sizeof(T)};
}

template <class Config = paddle::NativeConfig>
Config dense_config() {
  Config config;
  config.prog_file = fixture("dense/model.pdmodel");
  config.param_file = fixture("dense/model.pdiparams");
  return config;
}

void expect_right_answers(paddle::PaddlePredictor& predictor, const Tensors& inputs = {y(), x()}) {
  Tensors outputs;
  ASSERT_TRUE(predictor.Run(inputs, &outputs));
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_THAT(outputs[0].shape, ElementsAre(2, 2));
  EXPECT_EQ(values_of(outputs[0]), recorded("sum"));
  EXPECT_EQ(outputs[1].dtype, paddle::INT64);
  EXPECT_EQ(values_of<int64_t>(outputs[1]), recorded<int64_t>("best"));
}

TEST(PaddleBuf, CopiesWhatItOwnsAndAliasesWhatItBorrows) {
  char outside[4] = "abc";
  const PaddleBuf borrowing(outside, 4);
  PaddleBuf owning(4);
  std::memcpy(owning.data(), "xyz", 4);

  PaddleBuf copy = borrowing;
  EXPECT_EQ(copy.data(), outside);
  copy = owning;
  EXPECT_NE(copy.data(), owning.data());
  EXPECT_STREQ(static_cast<char*>(copy.data()), "xyz");
  EXPECT_STREQ(outside, "abc");
}

TEST(PaddleBuf, ResizeOnlyGrows) {
  PaddleBuf buffer(16);
  const void* before = buffer.data();
  buffer.Resize(8);
  EXPECT_EQ(buffer.length(), 16);
  EXPECT_EQ(buffer.data(), before);
  buffer.Resize(32);
  EXPECT_EQ(buffer.length(), 32);
  EXPECT_THAT(error_of([&] { buffer.Resize(SIZE_MAX); }), HasSubstr("no room"));

  char outside[4];
  buffer.Reset(outside, 4);
  EXPECT_THAT(error_of([&] { buffer.Resize(5); }), HasSubstr("borrows 4 bytes, but 5 are needed"));
}

TEST(Native, EverySpellingOfTheFactoryWorks) {
  const auto config = dense_config();
  expect_right_answers(*CreatePaddlePredictor(config));
  expect_right_answers(*CreatePaddlePredictor<paddle::NativeConfig>(config));
  expect_right_answers(*CreatePaddlePredictor<paddle::NativeConfig, PaddleEngineKind::kNative>(config));
  using OldAnalysis = paddle::contrib::AnalysisConfig;
  expect_right_answers(
      *CreatePaddlePredictor<OldAnalysis, PaddleEngineKind::kAnalysis>(dense_config<OldAnalysis>()));
  expect_right_answers(*CreatePaddlePredictor(paddle::AnalysisConfig(fixture("dense"))));
  static_assert(static_cast<int>(PaddleEngineKind::kAnakin) == 1);
}

TEST(Native, TensorRtConfigsLogOneLineAndRunOnTheCpu) {
  auto config = dense_config<paddle::contrib::MixedRTConfig>();
  config.use_gpu = true;
  const std::string log = log_of([&] {
    expect_right_answers(
        *CreatePaddlePredictor<decltype(config), PaddleEngineKind::kAutoMixedTensorRT>(config));
  });
  EXPECT_THAT(log, HasSubstr("running on the CPU"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_THAT(
      log_of([] { expect_right_answers(*CreatePaddlePredictor(dense_config<paddle::TensorRTConfig>())); }),
      HasSubstr("TensorRT"));
}

TEST(Native, NoModelGivesNullAndAMissingOneThrows) {
  paddle::NativeConfig config;
  EXPECT_THAT(log_of([&] { EXPECT_EQ(CreatePaddlePredictor(config), nullptr); }),
              HasSubstr("names no model"));
  config.model_dir = "nowhere";
  EXPECT_THAT(error_of([&] { CreatePaddlePredictor(config); }), HasSubstr("nowhere"));
}

TEST(Native, ReusesOutputMemoryWithExactLengths) {
  const auto predictor = CreatePaddlePredictor(dense_config());
  const Tensors one_row{tensor_of("", {0, 0}, 2), tensor_of("", {1, 0, 0}, 3)};
  Tensors outputs;
  ASSERT_TRUE(predictor->Run({y(), x()}, &outputs));
  const void* memory = outputs[0].data.data();
  ASSERT_TRUE(predictor->Run(one_row, &outputs));
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(1, 0));
  ASSERT_TRUE(predictor->Run({y(), x()}, &outputs));
  EXPECT_EQ(outputs[0].data.data(), memory);

  std::vector<float> lent(2);
  outputs[0].data.Reset(lent.data(), 8);
  ASSERT_TRUE(predictor->Run(one_row, &outputs));
  EXPECT_THAT(lent, ElementsAre(1, 0));
  EXPECT_THAT(error_of([&] { predictor->Run({y(), x()}, &outputs); }), HasSubstr("borrows 8 bytes"));

  outputs[0].data.Reset(nullptr, 8);
  ASSERT_TRUE(predictor->Run(one_row, &outputs));
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(1, 0));
}

TEST(Native, InputsMayBeLongMisalignedOrTheOutputsThemselves) {
  const auto predictor = CreatePaddlePredictor(dense_config());
  Tensors tensors{y(), x()};
  std::vector<char> roomy(100);
  std::memcpy(&roomy[1], tensors[1].data.data(), tensors[1].data.length());
  tensors[1].data.Reset(&roomy[1], 99);
  ASSERT_TRUE(predictor->Run(tensors, &tensors));
  EXPECT_EQ(values_of(tensors[0]), recorded("sum"));
}

TEST(Native, BadInputIsExplainedAndTheNextRunWorks) {
  const auto predictor = CreatePaddlePredictor(dense_config());
  Tensors outputs;
  EXPECT_THAT(log_of([&] { EXPECT_FALSE(predictor->Run({x()}, &outputs)); }), HasSubstr("has 2 inputs"));
  PaddleTensor bad = x();
  bad.dtype = static_cast<paddle::PaddleDType>(77);
  EXPECT_THAT(log_of([&] { EXPECT_FALSE(predictor->Run({y(), bad}, &outputs)); }), HasSubstr("77"));

  const auto error_with = [&](const std::vector<int>& shape, paddle::PaddleDType dtype) {
    bad.shape = shape;
    bad.dtype = dtype;
    return error_of([&] { predictor->Run({y(), bad}, &outputs); });
  };
  EXPECT_THAT(error_with({3, 3}, paddle::FLOAT32), AllOf(HasSubstr("\"x\""), HasSubstr("needs 36 bytes")));
  EXPECT_THAT(error_with({-1, 3}, paddle::FLOAT32), HasSubstr("negative"));
  EXPECT_THAT(error_with({2, 3}, paddle::INT32), HasSubstr("int32"));
  EXPECT_THAT(error_with({2, 2}, paddle::FLOAT32), HasSubstr("matmul"));
  expect_right_answers(*predictor);
}

TEST(Native, MatchesInputsByNameOnlyWhenAsked) {
  auto config = dense_config();
  expect_right_answers(*CreatePaddlePredictor(config), {tensor_of("x", recorded("y"), 2), x()});
  config.specify_input_name = true;
  const auto predictor = CreatePaddlePredictor(config);
  expect_right_answers(*predictor->Clone(), {x(), y()});
  Tensors outputs;
  EXPECT_THAT(error_of([&] {
                predictor->Run({x(), tensor_of("z", {1}, 1)}, &outputs);
              }),
              HasSubstr("no input \"z\""));
  EXPECT_THAT(error_of([&] { predictor->Run({x(), x()}, &outputs); }), HasSubstr("twice"));
}

TEST(Native, ComputesAnyVariableFromOnlyWhatItNeeds) {
  auto config = dense_config();
  config.output_names = {"hidden"};
  const auto predictor = CreatePaddlePredictor(config);
  for (const Tensors& inputs : {Tensors{x()}, Tensors{y(), x()}}) {
    Tensors outputs;
    ASSERT_TRUE(predictor->Run(inputs, &outputs));
    ASSERT_EQ(outputs.size(), 1);
    EXPECT_EQ(outputs[0].name, "hidden");
    EXPECT_EQ(values_of(outputs[0]), recorded("hidden"));
  }
  config.output_names = {"absent"};
  EXPECT_THAT(error_of([&] { CreatePaddlePredictor(config); }), HasSubstr("absent"));
}

TEST(Native, SequencesAreFlatWithTheirLod) {
  paddle::NativeConfig config;
  config.model_dir = fixture("sequence");
  PaddleTensor rows = tensor_of("", {1, 2, 3, 4, 5}, 1);
  rows.lod = {{0, 3, 5}};
  Tensors outputs;
  ASSERT_TRUE(CreatePaddlePredictor(config)->Run({rows}, &outputs));
  EXPECT_THAT(outputs[0].shape, ElementsAre(5, 1));
  EXPECT_EQ(outputs[0].lod, rows.lod);
  EXPECT_THAT(values_of(outputs[1]), ElementsAre(6, 9));
}

TEST(Native, ThreadsCloneAtOnceOrShareOnePredictor) {
  auto parent = CreatePaddlePredictor(dense_config());
  std::vector<std::unique_ptr<paddle::PaddlePredictor>> clones(6);
  on_threads(6, [&](int index) {
    for (int round = 0; round < 20; ++round) {
      clones[index] = parent->Clone();
      expect_right_answers(index % 2 == 0 ? *parent : *clones[index]);
    }
  });
  parent.reset();
  on_threads(6, [&](int index) { expect_right_answers(*std::exchange(clones[index], nullptr)); });
}

TEST(Anakin, ChoosesInputsAndOutputsByName) {
  paddle::contrib::AnakinConfig config;
  config.model_file = fixture("dense/model.pdmodel");
  config.max_batch_size = 1;
  const auto predictor = CreatePaddlePredictor<paddle::AnakinConfig, PaddleEngineKind::kAnakin>(config);
  expect_right_answers(*predictor, {x(), y()});

  Tensors outputs(1);
  outputs[0].name = predictor->GetOutputNames()[1];
  ASSERT_TRUE(predictor->Clone()->Run({x(), y()}, &outputs));
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(values_of<int64_t>(outputs[0]), recorded<int64_t>("best"));

  outputs[0].name = "absent";
  EXPECT_THAT(log_of([&] { EXPECT_FALSE(predictor->Run({x(), y()}, &outputs)); }), HasSubstr("absent"));
}

TEST(ZeroCopy, RunsThroughHandles) {
  paddle::AnalysisConfig config(fixture("dense"));
  config.SwitchUseFeedFetchOps(false);
  const auto predictor = CreatePaddlePredictor(config);
  for (const PaddleTensor& input : {x(), y()}) {
    const auto handle = predictor->GetInputTensor(input.name);
    handle->Reshape(input.shape);
    handle->copy_from_cpu(values_of(input).data());
  }
  ASSERT_TRUE(predictor->ZeroCopyRun());
  std::vector<float> sum(4);
  predictor->GetOutputTensor(predictor->GetOutputNames()[0])->copy_to_cpu(sum.data());
  EXPECT_EQ(sum, recorded("sum"));
}

}  // namespace
}  // namespace api_test
