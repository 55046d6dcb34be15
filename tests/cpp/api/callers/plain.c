/* A caller in C. */
#include "pd_inference_api.h"

static void feed(PD_Predictor* predictor, const char* name, const float* values, int32_t count) {
  int32_t shape[2] = {1, count};
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, name);
  PD_TensorReshape(input, 2, shape);
  PD_TensorCopyFromCpuFloat(input, values);
  PD_TensorDestroy(input);
}

int main(int argc, char** argv) {
  const float x[] = {1, 2, 3};
  const float y[] = {0.5f, 0};
  float sum[2] = {0, 0};

  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, argv[argc - 1]);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  PD_ConfigDestroy(config);
  feed(predictor, "x", x, 3);
  feed(predictor, "y", y, 2);
  if (!PD_PredictorRun(predictor)) return 1;

  PD_OneDimArrayCstr* names = PD_PredictorGetOutputNames(predictor);
  PD_Tensor* output = PD_PredictorGetOutputHandle(predictor, names->data[0]);
  PD_TensorCopyToCpuFloat(output, sum);
  PD_TensorDestroy(output);
  PD_OneDimArrayCstrDestroy(names);
  PD_PredictorDestroy(predictor);
  return sum[0] == 5.5f ? 0 : 1;
}
