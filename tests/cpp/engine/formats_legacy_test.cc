// How protobuf programs become single-assignment ones.
#include "formats_testing.h"

namespace oarlock::formats_testing {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

using Slots = std::vector<std::pair<std::string, std::string>>;

std::string tensor_desc(DType dtype, const Shape& shape) {
  std::string desc = integer_field(1, paddle_number(dtype));
  for (const int64_t extent : shape) desc += integer_field(2, extent);
  return desc;
}

std::string var(const std::string& name, const Shape& shape = {1}, bool persistable = false) {
  const std::string type =
      integer_field(1, 7) + bytes_field(3, bytes_field(1, tensor_desc(DType::kFloat32, shape)));
  return bytes_field(3, bytes_field(1, name) + bytes_field(2, type) + integer_field(3, persistable ? 1 : 0));
}

std::string attribute(const std::string& name, int type, const std::string& value) {
  return bytes_field(4, bytes_field(1, name) + integer_field(2, type) + value);
}

std::string body_is(int index) { return attribute("sub_block", 8, integer_field(12, index)); }

std::string op(const std::string& type, const Slots& inputs, const Slots& outputs, std::string message = "") {
  for (const auto& [slot, name] : inputs)
    message += bytes_field(1, bytes_field(1, slot) + bytes_field(2, name));
  for (const auto& [slot, name] : outputs)
    message += bytes_field(2, bytes_field(1, slot) + bytes_field(2, name));
  return bytes_field(4, message + bytes_field(3, type));
}

std::string unary(const std::string& type, const std::string& from, const std::string& to) {
  return op(type, {{"X", from}}, {{"Out", to}});
}

std::string feed(const std::string& name) { return unary("feed", "feed", name); }
std::string fetch(const std::string& name) { return unary("fetch", name, "fetch"); }
std::string loop(int body) { return op("while", {{"Condition", "x"}}, {}, body_is(body)); }
std::string block(const std::string& contents) { return bytes_field(1, integer_field(1, 0) + contents); }

std::string record(DType dtype, const Shape& shape, const std::string& elements) {
  const std::string desc = tensor_desc(dtype, shape);
  return std::string(16, '\0') + static_cast<char>(desc.size()) + std::string(3, '\0') + desc + elements;
}

TEST(LegacyPrograms, AFetchTakesTheValueAtItsPlace) {
  EXPECT_EQ(listing_of(block(feed("x") + unary("relu", "x", "x") + fetch("x") + unary("tanh", "x", "x"))),
            "Fluid\ninput x \nOut:x'1 = relu(X:x)\nOut:x'2 = tanh(X:x'1)\noutput x = x'1\n");
}

TEST(LegacyPrograms, ABranchYieldsWhatItAssignsOutside) {
  const std::string branch = op("conditional_block", {{"Cond", "x"}}, {},
                                body_is(1) + attribute("is_scalar_condition", 6, integer_field(10, 1)));
  const std::string body =
      var("t") + unary("relu", "x", "t") + unary("exp", "t", "x") + unary("abs", "t", "y");
  EXPECT_THAT(
      listing_of(block(var("x") + var("y") + feed("x") + branch + fetch("y")) + block(body)),
      AllOf(HasSubstr("[x'1,y] = if(x)\n"), HasSubstr("yield [x'2,y'1]\n  block []\n    yield [x,_]\n")));
}

TEST(LegacyPrograms, ABranchOnTensorsAsksWhetherTheyHaveElements) {
  const std::string branch = op("conditional_block", {{"Cond", "x"}, {"Input", "y"}}, {}, body_is(1));
  EXPECT_THAT(
      listing_of(block(feed("x") + feed("y") + branch) + block("")),
      AllOf(HasSubstr("is_empty(X:y)"), Not(HasSubstr("is_empty(X:x)")), HasSubstr("if(@all_filled")));
}

TEST(LegacyPrograms, ALoopCarriesOnlyWhatItChangesOutside) {
  const std::string body =
      var("z") + unary("assign", "y", "y") + unary("relu", "z", "z") + unary("logical_not", "x", "x");
  EXPECT_THAT(listing_of(block(feed("x") + feed("y") + feed("z") + loop(1) + fetch("z")) + block(body)),
              HasSubstr("x'1 = while(x, x)\n  block [x'2]\n    Out:z'1 = relu(X:_)\n"
                        "    Out:x'3 = logical_not(X:x'2)\n    yield [x'3,x'3]\noutput z = z\n"));
}

TEST(LegacyPrograms, AnArrayStartsUnassignedAndIsCarried) {
  EXPECT_THAT(to_text(read_program(fixture("array_loop_2x"))),
              AllOf(HasSubstr(", [_,"), HasSubstr("X:x, Array:array_0.out'1)"),
                    HasSubstr("lod_array_length(X:array_0.out)")));
}

TEST(LegacyPrograms, RecurrentBecomesALoop) {
  EXPECT_THAT(to_text(read_program(fixture("running_sum"))),
              AllOf(Not(HasSubstr("recurrent")), HasSubstr(",start,_])"), HasSubstr("gather(X:rows,"),
                    HasSubstr("use_stack=[1]")));
}

TEST(LegacyPrograms, SelectOutputAssignsItsResults) {
  EXPECT_THAT(listing_of(block(feed("x") + unary("select_output", "x", "y") + fetch("y"))),
              HasSubstr("Out:y = assign(X:x)"));
}

TEST(LegacyPrograms, OnlyAMainResultOverwritesAParameter) {
  const std::string program =
      block(var("m", {1}, true) + feed("x") +
            op("batch_norm", {{"X", "x"}, {"Mean", "m"}}, {{"Y", "y"}, {"MeanOut", "m"}}) +
            unary("increment", "m", "m") + fetch("m"));
  EXPECT_THAT(listing_of(program, record(DType::kFloat32, {1}, "abcd")),
              HasSubstr("Y:y = batch_norm(X:x, Mean:m)\nOut:m'1 = increment(X:m)\noutput m = m'1"));
}

TEST(LegacyPrograms, AParameterThatIsAssignedFirstNeedsNoFile) {
  const ScratchFolder folder;
  folder.write("__model__", block(var("step", {1}, true) + var("unused", {1}, true) + var("a/w", {1}, true) +
                                  unary("relu", "a/w", "step") + fetch("step")));
  folder.write("a/w", record(DType::kFloat32, {1}, std::string(4, '\0')));
  EXPECT_EQ(weight_of(read_program(folder.path()), "a/w").item<float>(), 0);
}

TEST(LegacyPrograms, AWeightHasTheStoredTypeAndTheDeclaredShape) {
  const std::string program = block(var("w", {2}, true) + fetch("w"));
  const std::string stored = record(DType::kInt8, {1, 2}, "\x05\xff");
  const Tensor weight = weight_of(read_program_from_memory(program, stored), "w");
  EXPECT_EQ(to_text(weight), "int8[2]");
  EXPECT_THAT(weight.to_vector<int>(), ElementsAre(5, -1));
  EXPECT_THAT(buffer_error(program, record(DType::kInt32, {2}, "abcdefgh")), HasSubstr("holds int32[2]"));
}

TEST(LegacyPrograms, AttributesOfEveryKindAreRead) {
  const std::string attributes =
      attribute("a", 3, bytes_field(6, "\x01\x02") + integer_field(6, -3)) +
      attribute("axis", 13, bytes_field(17, "x")) +
      attribute("b", 16, bytes_field(20, integer_field(1, 2) + integer_field(3, (int64_t{1} << 60) + 1))) +
      attribute("c", 5, bytes_field(8, "p") + bytes_field(8, "q")) +
      attribute("op_role", 0, integer_field(3, 0));
  EXPECT_THAT(listing_of(block(feed("x") + op("f", {}, {{"Out", "y"}}, attributes))),
              HasSubstr("Out:y = f(axis:x) a=[1,2,-3] b=[1152921504606846977] c=[p,q]\n"));
}

TEST(LegacyPrograms, BrokenStructureIsRefused) {
  EXPECT_THAT(buffer_error(block(loop(7))), HasSubstr("operator while: there is no block 7"));
  EXPECT_THAT(buffer_error(block(loop(1)) + block(loop(1))), HasSubstr("or of itself"));
  EXPECT_THAT(buffer_error(block(fetch("y"))), HasSubstr("no operator computes the output \"y\""));
  EXPECT_THAT(buffer_error(block(unary("", "x", "y"))), HasSubstr("has no type"));
  EXPECT_THAT(buffer_error(block(integer_field(4, 1))), HasSubstr("field 4 has the wrong type"));
}

TEST(LegacyPrograms, LimitsAreEnforced) {
  std::string nested;
  for (int depth = 1; depth < 100; ++depth) nested += block(loop(depth));
  EXPECT_THAT(buffer_error(nested), HasSubstr("65 blocks inside one another"));
  EXPECT_THAT(buffer_error(block(var("x", Shape(17, 1)))), HasSubstr("17 axes"));
  EXPECT_THAT(buffer_error(block(var("x", {int64_t{1} << 41}))), HasSubstr("along one axis"));

  std::string operators = bytes_field(4, "");
  while (operators.size() < 4'000'000) operators += operators;
  EXPECT_THAT(buffer_error(block(operators)), HasSubstr("1000001 operators"));

  const Shape huge{1 << 30, 1 << 17};
  EXPECT_THAT(buffer_error(block(var("w", huge, true) + fetch("w")), record(DType::kFloat32, huge, "")),
              HasSubstr("cut short"));
}

}  // namespace
}  // namespace oarlock::formats_testing
