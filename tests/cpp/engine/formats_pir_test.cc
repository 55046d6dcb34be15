// How PIR programs become single-assignment ones.
#include <algorithm>

#include "formats_testing.h"

namespace oarlock::formats_testing {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The JSON in this file is written with single quotes.
const std::string kTensor = "{'#':'0.t_dtensor','D':[{'#':'0.t_f32'},[-1,2],'NCHW',[],0]}";

std::string values(const std::vector<int>& ids, const std::string& type) {
  std::vector<std::string> parts;
  parts.reserve(ids.size());
  for (const int id : ids) parts.push_back(format("{{'%':{},'TT':{}}}", id, type));
  return to_text(parts);
}

std::string op(const std::string& tag, const std::vector<int>& operands, const std::vector<int>& results,
               const std::string& rest = "'A':[]", const std::string& type = kTensor) {
  return format("{{'#':'{}','I':{},'O':{},{}}}", tag, values(operands, "0"), values(results, type), rest);
}

std::string attribute(const std::string& value, const std::string& name = "a") {
  return format("'A':[{{'N':'{}','AT':{}}}]", name, value);
}

std::string region(const std::vector<std::string>& ops) {
  return format("{{'blocks':[{{'args':[],'ops':{}}}]}}", ops);
}

// The value 1 is the input x.
std::string program(std::vector<std::string> ops) {
  ops.insert(ops.begin(), op("1.data", {}, {1}, attribute("{'#':'0.a_str','D':'x'}", "name")));
  std::string text = format("{{'base_code':{{'version':1}},'program':{{'regions':[{}]}}}}", region(ops));
  std::ranges::replace(text, '\'', '"');
  return text;
}

std::string branch(const std::vector<std::string>& then) {
  return op("1.if", {1}, {}, format("'regions':[{},{}]", region(then), region({})));
}

TEST(PirPrograms, ListsBecomeSlots) {
  const std::string pair = format("{{'#':'0.t_vec','D':[{0},{0}]}}", kTensor);
  EXPECT_THAT(
      listing_of(program(
          {op("0.combine", {1, 1}, {2}), op("1.f", {2, 0}, {3}, "'A':[]", pair), op("0.split", {3}, {4, 5}),
           op("0.slice", {3}, {6}, attribute("{'#':'0.a_i32','D':1}", "index")), op("3.g", {4, 6}, {0, 7})})),
      HasSubstr("[%3[0],%3[1]] = f([x,x], [])\n[], %7 = custom_op.g(%3[0], %3[1])\n"));
}

TEST(PirPrograms, AnInPlaceResultReplacesItsOperand) {
  EXPECT_THAT(
      listing_of(program({op("1.exp", {1}, {2}), op("1.relu_", {2}, {3}), op("1.batch_norm_", {2}, {4}),
                          op("1.assign_out_", {4, 1}, {5}), op("1.add", {1, 2}, {6})})),
      HasSubstr("%3 = relu(%2)\n%4 = batch_norm(%3)\n%5 = assign(%4)\n%6 = add(%5, %3)\n"));
}

TEST(PirPrograms, ABranchYieldsWhatItOverwrites) {
  EXPECT_THAT(
      listing_of(program({branch({op("1.relu_", {1}, {2})}), op("1.exp", {1}, {3})})),
      HasSubstr("x'1 = if(x)\n  block []\n    %2 = relu(x)\n    yield [%2]\n  block []\n    yield [x]\n"
                "%3 = exp(x'1)\n"));
}

TEST(PirPrograms, ALoopCarriesTheOuterArrayThatItWrites) {
  EXPECT_THAT(to_text(read_program(fixture("array_loop_pir"))),
              AllOf(HasSubstr("[%6,%3'1] = while(%5, [%4,%3])"), HasSubstr("array_write(%3'2,"),
                    HasSubstr("array_length(%3'1)")));
}

TEST(PirPrograms, APyLayerIsInlined) {
  const std::string forward = region({op("1.relu", {1}, {3}), op("2.yield", {3}, {})});
  EXPECT_THAT(listing_of(program(
                  {op("1.pylayer", {1}, {2}, format("'regions':[{}]", forward)), op("1.exp", {2}, {4})})),
              HasSubstr("\n%3 = relu(x)\n%4 = exp(%3)\n"));
}

TEST(PirPrograms, AParameterThatIsNotPersistableHasNoRecord) {
  const std::string state = format("{{'#':'p','A':[0,1,1,'s'],'O':{{'%':2,'TT':{}}},'OA':[0,1,0]}}", kTensor);
  EXPECT_THAT(listing_of(program({state, op("1.rnn", {1, 2}, {3})})), HasSubstr("%3 = rnn(x, _)"));
}

TEST(PirPrograms, AttributesOfEveryKindAreRead) {
  const std::map<std::string, std::string> cases{
      {"{'#':'0.a_i64','D':-9223372036854775807}", "[-9223372036854775807]"},
      {"{'#':'0.a_bool','D':true}", "[1]"},
      {"{'#':'0.a_f64','D':1e-300}", "[1e-300]"},
      {"{'#':'0.a_array','D':[{'#':'0.a_f32','VD':'-INF'},{'#':'0.a_f64','VD':'NaN'},{'#':'0.a_i32','D':2}]}",
       "[-inf,nan,2]"},
      {"{'#':'0.a_c64','D':[1.5,-2.0]}", "[1.5,-2]"},
      {"{'#':'1.a_intarray','D':[2,-1]}", "[2,-1]"},
      {"{'#':'1.a_scalar','D':['int32',7]}", "[7]"},
      {"{'#':'0.a_type','D':{'#':'0.t_bf16'}}", "[bfloat16]"},
  };
  for (const auto& [json, expected] : cases) {
    EXPECT_THAT(listing_of(program({op("1.f", {}, {2}, attribute(json))})), HasSubstr("f() a=" + expected));
  }
}

TEST(PirPrograms, BrokenStructureIsRefused) {
  EXPECT_THAT(buffer_error(program({op("1.relu", {5}, {2})})), HasSubstr("%5 is used before it is defined"));
  EXPECT_THAT(buffer_error(program({op("1.relu", {1}, {1})})), HasSubstr("%1 is defined twice"));
  EXPECT_THAT(buffer_error(program({op("0.split", {1}, {2, 3})})), HasSubstr("has no member 1"));
  EXPECT_THAT(buffer_error(program({op("1.while", {1}, {})})), HasSubstr("do not agree"));
  EXPECT_THAT(buffer_error(program({branch({op("2.yield", {1}, {})})})), HasSubstr("do not agree"));
  EXPECT_THAT(buffer_error(program({"7"})), HasSubstr("is not an object"));
}

TEST(PirPrograms, ListsAreNotExpandedPastTheLimit) {
  const std::string list = op("0.combine", std::vector(5000, 1), {2});
  EXPECT_THAT(buffer_error(program({list, op("1.f", std::vector(5000, 2), {3})})),
              HasSubstr("has 16005000 operands"));
}

TEST(PirPrograms, NestingIsLimited) {
  std::string nested = branch({});
  for (int depth = 0; depth < 70; ++depth) nested = branch({nested});
  EXPECT_THAT(buffer_error(program({nested})), HasSubstr("65 blocks inside one another"));
  EXPECT_THAT(buffer_error(program({std::string(1'000'000, '[') + std::string(1'000'000, ']')})),
              HasSubstr("is not an object"));
}

}  // namespace
}  // namespace oarlock::formats_testing
