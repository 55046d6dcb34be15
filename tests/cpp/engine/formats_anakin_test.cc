// How an Anakin graph becomes a program. Its operators are tested from Python.
#include "formats_testing.h"

namespace oarlock::formats_testing {
namespace {

using testing::HasSubstr;

TEST(AnakinPrograms, OnlyPlainOperatorsRemain) {
  EXPECT_EQ(to_text(read_program(fixture("small"))), R"(Anakin
parameter conv.weight_1 float32[2,2,1,1]
input input_0 float32[-1,2,3,3]
conv = Convolution(input_0, weight_1:conv.weight_1, weight_2:[], weight_3:[]) strides=[1,1]
conv'1 = ReLU(conv, weight_1:[], weight_2:[], weight_3:[]) alpha=[0]
prob = Softmax(conv'1, weight_1:[], weight_2:[], weight_3:[]) axis=[1]
max = Pooling(input_0, weight_1:[], weight_2:[], weight_3:[]) global_pooling=[1] method=[MAX]
output prob_out = prob
output max_out = max
)");
}

TEST(AnakinPrograms, ANodeCannotPassForControlFlow) {
  const auto node = [](const std::string& name, const std::string& type) {
    return bytes_field(2, bytes_field(1, name) + bytes_field(15, bytes_field(1, type)));
  };
  const std::string edge = bytes_field(3, bytes_field(1, "b") + bytes_field(2, bytes_field(1, "a")));
  for (const char* type : {"if", "while", "select_input"}) {
    EXPECT_THAT(
        buffer_error(node("a", "Input") + node("b", type) + edge + bytes_field(6, "a") + bytes_field(7, "b")),
        HasSubstr("Anakin has no such operator"));
  }
}

TEST(AnakinPrograms, AreRecognisedInPlaceOfWeights) {
  EXPECT_THAT(file_error(fixture("linear_pir/inference.json"), fixture("small.anakin.bin")),
              HasSubstr("an Anakin model"));
}

}  // namespace
}  // namespace oarlock::formats_testing
