// The C API.
#include "pd_inference_api.h"
#include "support.h"

namespace api_test {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Owned<T> own(T* object, void (*destroy)(T*)) {
  return {object, destroy};
}

Owned<PD_Predictor> open(const std::string& model) {
  const auto config = own(PD_ConfigCreate(), PD_ConfigDestroy);
  PD_ConfigSetModelDir(config.get(), fixture(model).c_str());
  return own(PD_PredictorCreate(config.get()), PD_PredictorDestroy);
}

TEST(C, DescribesTheModelInItsOwnTypeNumbers) {
  const auto predictor = open("dense");
  EXPECT_EQ(PD_PredictorGetInputNum(predictor.get()), 2);
  const auto inputs = own(PD_PredictorGetInputInfos(predictor.get()), PD_IOInfosDestroy);
  EXPECT_STREQ(inputs->io_info[1]->name->data, "x");
  EXPECT_EQ(inputs->io_info[1]->shape->data[1], 3);
  const auto outputs = own(PD_PredictorGetOutputInfos(predictor.get()), PD_IOInfosDestroy);
  EXPECT_EQ(outputs->io_info[1]->dtype, 2);
}

TEST(C, RunsSequencesOnAClone) {
  const auto predictor = own(PD_PredictorClone(open("sequence").get()), PD_PredictorDestroy);
  const auto rows = own(PD_PredictorGetInputHandle(predictor.get(), "rows"), PD_TensorDestroy);
  int32_t shape[] = {3, 1};
  PD_TensorReshape(rows.get(), 2, shape);
  std::fill_n(PD_TensorMutableDataFloat(rows.get(), PD_PLACE_CPU), 3, 1.5f);
  size_t offsets[] = {0, 1, 3};
  PD_OneDimArraySize level{3, offsets};
  PD_OneDimArraySize* levels[] = {&level};
  PD_TwoDimArraySize lod{1, levels};
  PD_TensorSetLod(rows.get(), &lod);
  ASSERT_TRUE(PD_PredictorRun(predictor.get()));

  const auto names = own(PD_PredictorGetOutputNames(predictor.get()), PD_OneDimArrayCstrDestroy);
  const auto doubled = own(PD_PredictorGetOutputHandle(predictor.get(), names->data[0]), PD_TensorDestroy);
  PD_PlaceType place = PD_PLACE_UNK;
  int32_t size = 0;
  EXPECT_EQ(PD_TensorDataFloat(doubled.get(), &place, &size)[2], 3);
  EXPECT_EQ(size, 3);
  EXPECT_EQ(own(PD_TensorGetShape(doubled.get()), PD_OneDimArrayInt32Destroy)->size, 2);
  EXPECT_EQ(own(PD_TensorGetLod(doubled.get()), PD_TwoDimArraySizeDestroy)->data[0]->data[1], 1);
  EXPECT_EQ(PD_GetLastError(), nullptr);
}

TEST(C, FailuresGiveZeroAndAMessageOnTheirOwnThread) {
  EXPECT_THAT(log_of([] { EXPECT_EQ(open("nowhere"), nullptr); }), HasSubstr("nowhere"));
  EXPECT_THAT(PD_GetLastError(), HasSubstr("nowhere"));
  on_threads(1, [](int) { EXPECT_EQ(PD_GetLastError(), nullptr); });

  const auto predictor = open("dense");
  EXPECT_EQ(PD_GetLastError(), nullptr);
  EXPECT_FALSE(PD_PredictorRun(predictor.get()));
  EXPECT_THAT(PD_GetLastError(), HasSubstr("has no data"));
  EXPECT_EQ(PD_PredictorGetInputHandle(predictor.get(), nullptr), nullptr);
  EXPECT_FALSE(PD_PredictorRun(nullptr));
  EXPECT_EQ(PD_TensorGetDataType(nullptr), PD_DATA_UNK);
  EXPECT_THAT(PD_GetLastError(), HasSubstr("null pointer"));
}

TEST(C, TheConfigRemembers) {
  const auto config = own(PD_ConfigCreate(), PD_ConfigDestroy);
  PD_ConfigSetModel(config.get(), "program", nullptr);
  PD_ConfigSetCpuMathLibraryNumThreads(config.get(), 3);
  PD_ConfigEnableNewIR(config.get(), TRUE);
  PD_ConfigAppendPass(config.get(), "mine");
  const char* names[] = {"x"};
  size_t ranks[] = {2};
  int32_t extents[] = {5, 3};
  int32_t* shapes[] = {extents};
  PD_ConfigSetTrtDynamicShapeInfo(config.get(), 1, names, ranks, shapes, shapes, shapes, FALSE);

  EXPECT_STREQ(PD_ConfigGetProgFile(config.get()), "program");
  EXPECT_EQ(PD_ConfigGetCpuMathLibraryNumThreads(config.get()), 3);
  EXPECT_EQ(PD_ConfigNewIREnabled(config.get()), TRUE);
  EXPECT_STREQ(own(PD_ConfigAllPasses(config.get()), PD_OneDimArrayCstrDestroy)->data[0], "mine");
  EXPECT_THAT(own(PD_ConfigSummary(config.get()), PD_CstrDestroy)->data, HasSubstr("x:[5,3]"));
}

}  // namespace
}  // namespace api_test
