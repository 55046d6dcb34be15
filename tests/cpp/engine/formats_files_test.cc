// Finding a model's files, reading its weights, and the accidents that befall both.
#include <regex>

#include "formats_testing.h"

namespace oarlock::formats_testing {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

void expect_linear(const Program& program) {
  EXPECT_EQ(weight_of(program, "w_2").shape(), (Shape{3, 2}));
  EXPECT_THAT(weight_of(program, "w_2").to_vector<float>(), ElementsAre(2, 3, 4, 5, 6, 7));
  EXPECT_THAT(weight_of(program, "w_10").to_vector<float>(), ElementsAre(10, 11));
  ASSERT_EQ(program.main.arguments.size(), 2);
  EXPECT_EQ(program.variables[program.main.arguments[0]].name, "x");
  EXPECT_EQ(program.variables[program.main.arguments[1]].name, "y");
  ASSERT_EQ(program.main.yields.size(), 2);
  EXPECT_EQ(program.variables[program.main.yields[0]].shape, (Shape{-1, 2}));
  EXPECT_EQ(program.variables[program.main.yields[1]].shape, (Shape{-1, 3}));
}

std::string pir_program() { return bytes_of(fixture("linear_pir/inference.json")); }
std::string legacy_program() { return bytes_of(fixture("linear_2x/inference.pdmodel")); }
std::string weights() { return bytes_of(fixture("linear_pir/inference.pdiparams")); }

TEST(ModelFiles, EveryGenerationIsReadFromItsFolder) {
  for (const auto& [folder, generation] : std::map<std::string, std::string>{{"linear_separate", "Fluid"},
                                                                             {"linear_combined", "Fluid"},
                                                                             {"linear_2x", "2.x"},
                                                                             {"linear_pir", "PIR"}}) {
    SCOPED_TRACE(folder);
    const Program program = read_program(fixture(folder));
    EXPECT_THAT(program.format, StartsWith(generation));
    expect_linear(program);
  }
}

TEST(ModelFiles, AModelMayBeGivenInManyWays) {
  expect_linear(
      read_program(fixture("linear_2x/inference.pdmodel"), fixture("linear_2x/inference.pdiparams")));
  expect_linear(read_program(fixture("linear_2x/inference.pdmodel")));
  expect_linear(read_program(fixture("linear_2x/inference")));
  expect_linear(read_program(fixture("linear_pir"), "inference"));
  expect_linear(read_program(fixture("linear_separate/__model__")));
  expect_linear(read_program(fixture("linear_combined/__model__"), fixture("linear_separate")));
  expect_linear(read_program(fixture("linear_combined"), "__params__"));
  expect_linear(read_program_from_memory(pir_program(), weights()));
}

TEST(ModelFiles, TheFormatIsToldFromTheBytes) {
  const ScratchFolder folder;
  expect_linear(read_program(folder.write("a.pdmodel", pir_program()), folder.write("a.bin", weights())));
}

TEST(ModelFiles, AModelWithoutParametersNeedsNoWeights) {
  EXPECT_EQ(read_program(fixture("array_loop_2x")).output_names.size(), 2);
  EXPECT_EQ(read_program(fixture("array_loop_pir/inference.json"), "absent.pdiparams").output_names.size(),
            2);
}

TEST(ModelFiles, OtherFilesInTheFolderAreIgnored) {
  const ScratchFolder folder;
  folder.copy_fixture("linear_pir");
  folder.write("inference.pdmodel", legacy_program());
  folder.write("_optimized.pdmodel", legacy_program());
  folder.write("._inference.pdmodel", "macOS");
  folder.write("config.json", "{}");
  expect_linear(read_program(folder.path()));
}

TEST(ModelFiles, AFolderWithSeveralModelsSaysWhich) {
  const ScratchFolder folder;
  folder.write("det.json", pir_program());
  folder.write("det.pdiparams", weights());
  folder.write("rec.pdmodel", legacy_program());
  EXPECT_THAT(file_error(folder.path()), HasSubstr("several models (det.json, rec.pdmodel)"));
  EXPECT_THAT(file_error(folder.path(), "cls"), HasSubstr("no model with the prefix \"cls\""));
  EXPECT_THAT(file_error(folder.path(), "rec"), HasSubstr("no rec.pdiparams"));
  expect_linear(read_program(folder.path(), "det"));
}

TEST(ModelFiles, WhatIsMissingIsNamed) {
  const ScratchFolder folder;
  folder.copy_fixture("linear_separate");
  std::filesystem::remove(folder.path() / "w_10");
  EXPECT_THAT(file_error(folder.path()), AllOf(HasSubstr("cannot open"), HasSubstr("w_10")));
  EXPECT_THAT(file_error(folder.path() / "m.pdmodel"), HasSubstr("holds __model__, w_2"));
  EXPECT_THAT(file_error(folder.path() / "a" / "b"), HasSubstr("there is no folder"));
  EXPECT_THAT(file_error(fixture("linear_2x/inference.pdmodel"), "absent"),
              HasSubstr("cannot open \"absent\""));
  EXPECT_THAT(file_error(""), HasSubstr("no model was given"));
}

TEST(ModelFiles, AFolderWithoutAProgramSaysWhatToDo) {
  const ScratchFolder folder;
  EXPECT_THAT(file_error(folder.write("a/det.tar", "").parent_path()), HasSubstr("unpack"));
  EXPECT_THAT(file_error(folder.write("b/best.pdparams", "").parent_path()), HasSubstr("paddle.jit.save"));
}

TEST(ModelFiles, AParameterNameCannotLeaveTheFolder) {
  const ScratchFolder folder;
  const Path outside = folder.write("w", bytes_of(fixture("linear_separate/w_2")));
  folder.write("model/w_10", bytes_of(fixture("linear_separate/w_10")));
  for (const std::string& name : {"../w"s, outside.string()}) {
    const Path program =
        folder.write("model/m.json", std::regex_replace(pir_program(), std::regex("w_2"), name));
    EXPECT_THAT(file_error(program), HasSubstr("leads out of the model's folder"));
  }
}

TEST(ModelFiles, DetachedWeightsOutliveTheirFiles) {
  for (const char* name : {"linear_separate", "linear_pir"}) {
    Program program;
    {
      const ScratchFolder folder;
      folder.copy_fixture(name);
      program = read_program(folder.path());
      for (const Variable& variable : program.variables) {
        if (variable.weight) variable.weight->detach();
      }
      for (const auto& entry : std::filesystem::directory_iterator(folder.path()))
        folder.write(entry, "gone");
    }
    expect_linear(program);
  }
}

TEST(ModelFiles, AFileThatShrinksWhileLoadingIsAnError) {
  const ScratchFolder folder;
  folder.copy_fixture("linear_pir");
  const Program program = read_program(folder.path());
  folder.write("inference.pdiparams", "");
  EXPECT_THAT(error_of([&] { weight_of(program, "w_10"); }),
              HasSubstr("changed while the model was loading"));
}

TEST(FileAccidents, AForeignFileIsNamed) {
  const std::map<std::string, std::string> files{
      {"Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 82\n"},
      {"HTML", "\n\n<!DOCTYPE html><title>404</title>"},
      {"tar archive", "det/"s + std::string(253, '\0') + "ustar"},
      {"compressed archive", "\x1f\x8b\x08"},
      {".pdparams", "\x80\x04\x95"},
      {"Paddle Lite", "\x02\x00v2.12"s},
      {"ONNX", integer_field(1, 8) + bytes_field(2, "pytorch")},
      {"UTF-16", "\xff\xfe{\0"s},
      {"empty", ""},
      {"zeros", std::string(4096, '\0')},
      {"unknown kind", "Global:\n  model_name: det\n"},
  };
  for (const auto& [cause, bytes] : files) {
    EXPECT_THAT(buffer_error(bytes, weights()), AllOf(StartsWith("the program buffer"), HasSubstr(cause)));
    EXPECT_THAT(buffer_error(pir_program(), bytes),
                AllOf(StartsWith("the weights buffer"), HasSubstr(cause)));
  }
  EXPECT_THAT(buffer_error(R"({"vocab": []})"), HasSubstr("not a Paddle program"));
}

TEST(FileAccidents, SwappedFilesAreRecognised) {
  EXPECT_THAT(buffer_error(weights(), pir_program()), HasSubstr("the program first"));
  EXPECT_THAT(buffer_error(legacy_program(), legacy_program()), HasSubstr("the program first"));
}

TEST(FileAccidents, WeightsOfAnotherModelAreRefused) {
  const std::string bias = bytes_of(fixture("linear_separate/w_10"));
  EXPECT_THAT(buffer_error(pir_program(), bias + bias),
              HasSubstr("\"w_2\": the program declares float32[3,2], but the file holds float32[2]"));
  EXPECT_THAT(buffer_error(pir_program(), bias), HasSubstr("ends after 1 of the program's 2 parameters"));
  EXPECT_THAT(buffer_error(pir_program(), weights() + bias), HasSubstr("32 bytes are left"));
}

TEST(FileAccidents, EveryCutOfTheWeightsOrTheJsonIsRefused) {
  const std::string program = pir_program(), whole = weights();
  for (size_t size = 4; size < whole.size(); ++size) {
    EXPECT_THAT(buffer_error(program, whole.substr(0, size)), HasSubstr("cut short")) << size;
  }
  for (size_t size = 1; size < program.rfind('}'); ++size) {
    EXPECT_THAT(buffer_error(program.substr(0, size), whole), HasSubstr("cut short")) << size;
  }
}

TEST(FileAccidents, ACutProtobufProgramIsRefused) {
  const std::string program = bytes_of(fixture("linear_combined/__model__"));
  for (size_t size = 8; size < program.size() / 2; ++size) {
    EXPECT_THAT(buffer_error(program.substr(0, size), weights()), HasSubstr("cut short")) << size;
  }
}

TEST(FileAccidents, JsonMayHaveBeenThroughAnEditor) {
  const std::string edited =
      "\xef\xbb\xbf\r\n" + std::regex_replace(pir_program(), std::regex("[{,]"), "$&\r\n\t ");
  EXPECT_EQ(listing_of(edited + "\r\n", weights()), listing_of(pir_program(), weights()));
}

}  // namespace
}  // namespace oarlock::formats_testing
