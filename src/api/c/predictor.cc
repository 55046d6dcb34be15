// PD_Predictor.
#include <map>

#include "api/c/boundary.h"

using namespace oarlock::c;
using paddle_infer::Predictor;

namespace {

PD_IOInfos* new_infos(const std::vector<std::string>& names,
                      const std::map<std::string, std::vector<int64_t>>& shapes,
                      const std::map<std::string, paddle_infer::DataType>& types) {
  Owned<PD_IOInfos> infos(new PD_IOInfos{}, PD_IOInfosDestroy);
  infos->io_info = new PD_IOInfo*[names.size()]();
  infos->size = names.size();
  for (size_t i = 0; i < names.size(); ++i) {
    PD_IOInfo& info = *(infos->io_info[i] = new PD_IOInfo{});
    info.name = new_cstr(names[i]);
    info.shape = new_array<PD_OneDimArrayInt64>(shapes.at(names[i]));
    info.dtype = c_type(types.at(names[i]));
  }
  return infos.release();
}

}  // namespace

PD_Predictor* PD_PredictorCreate(PD_Config* config) {
  return with(config, [](const paddle_infer::Config& self) { return new PD_Predictor{Predictor(self)}; });
}

PD_Predictor* PD_PredictorClone(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return new PD_Predictor{std::move(*self.Clone())}; });
}

void PD_PredictorDestroy(PD_Predictor* predictor) { delete predictor; }

size_t PD_PredictorGetInputNum(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return self.GetInputNames().size(); });
}

size_t PD_PredictorGetOutputNum(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return self.GetOutputNames().size(); });
}

PD_OneDimArrayCstr* PD_PredictorGetInputNames(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return new_texts(self.GetInputNames()); });
}

PD_OneDimArrayCstr* PD_PredictorGetOutputNames(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return new_texts(self.GetOutputNames()); });
}

PD_IOInfos* PD_PredictorGetInputInfos(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) {
    return new_infos(self.GetInputNames(), self.GetInputTensorShape(), self.GetInputTypes());
  });
}

PD_IOInfos* PD_PredictorGetOutputInfos(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) {
    return new_infos(self.GetOutputNames(), self.GetOutputTensorShape(), self.GetOutputTypes());
  });
}

PD_Tensor* PD_PredictorGetInputHandle(PD_Predictor* predictor, const char* name) {
  return with(predictor, [&](Predictor& self) { return new PD_Tensor{*self.GetInputHandle(text(name))}; });
}

PD_Tensor* PD_PredictorGetOutputHandle(PD_Predictor* predictor, const char* name) {
  return with(predictor, [&](Predictor& self) { return new PD_Tensor{*self.GetOutputHandle(text(name))}; });
}

PD_Bool PD_PredictorRun(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return self.Run(); }) ? TRUE : FALSE;
}

void PD_PredictorClearIntermediateTensor(PD_Predictor* predictor) {
  with(predictor, [](Predictor& self) { self.ClearIntermediateTensor(); });
}

uint64_t PD_PredictorTryShrinkMemory(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return self.TryShrinkMemory(); });
}

PD_Bool PD_PredictorCancel(PD_Predictor* predictor) {
  return with(predictor, [](Predictor& self) { return self.Cancel(); }) ? TRUE : FALSE;
}

const char* PD_GetVersion() {
  return guard([] {
    static const std::string kVersion = paddle_infer::GetVersion();
    return kVersion.c_str();
  });
}
