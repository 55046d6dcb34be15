// The field numbers are those of onnx.proto.
#include "backends/onnx/model.h"

#include <protozero/pbf_writer.hpp>
#include <unordered_set>

namespace oarlock::onnx {
namespace {

using protozero::pbf_writer;

constexpr int64_t kIrVersion = 8;

// Protobuf's readers refuse a longer message.
constexpr int64_t kMaxBytes = INT32_MAX;

void write_attributes(pbf_writer& node, const Attributes& attributes) {
  enum Node : uint8_t { kAttribute = 5 };
  enum Field : uint8_t { kName = 1, kFloat = 2, kInt = 3, kString = 4, kInts = 8, kStrings = 9, kType = 20 };
  constexpr std::array kTypeOfAlternative{2, 1, 3, 7, 8};
  for (const auto& [name, value] : attributes) {
    pbf_writer attribute(node, kAttribute);
    attribute.add_string(kName, name);
    attribute.add_enum(kType, kTypeOfAlternative[value.index()]);
    if (const auto* integer = std::get_if<int64_t>(&value)) attribute.add_int64(kInt, *integer);
    if (const auto* number = std::get_if<float>(&value)) attribute.add_float(kFloat, *number);
    if (const auto* text = std::get_if<std::string>(&value)) attribute.add_string(kString, *text);
    if (const auto* integers = std::get_if<Shape>(&value)) {
      for (const int64_t integer : *integers) attribute.add_int64(kInts, integer);
    }
    if (const auto* texts = std::get_if<Names>(&value)) {
      for (const std::string& text : *texts) attribute.add_string(kStrings, text);
    }
  }
}

void write_operation(pbf_writer node, const Model::Operation& operation) {
  enum Field : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4 };
  for (const std::string& input : operation.inputs) node.add_string(kInput, input);
  for (const std::string& output : operation.outputs) node.add_string(kOutput, output);
  node.add_string(kName, operation.name);
  node.add_string(kOpType, operation.type);
  write_attributes(node, operation.attributes);
}

void write_initializer(pbf_writer tensor, const Model::Initializer& initializer) {
  enum Field : uint8_t { kDims = 1, kDataType = 2, kName = 8, kRawData = 9 };
  const Tensor elements = initializer.weight->tensor().converted(initializer.dtype);
  for (const int64_t extent : elements.shape()) tensor.add_int64(kDims, extent);
  tensor.add_enum(kDataType, type_number(initializer.dtype));
  tensor.add_string(kName, initializer.name);
  tensor.add_bytes(kRawData, reinterpret_cast<const char*>(elements.bytes()), elements.byte_size());
}

// A nested writer drops a message that stays empty, but an empty shape or extent has a meaning.
std::string shape_bytes(const std::vector<Model::Extent>& shape) {
  enum Field : uint8_t { kDim = 1, kDimValue = 1, kDimParam = 2 };
  std::string bytes;
  for (const Model::Extent& extent : shape) {
    std::string dimension;
    if (const auto* number = std::get_if<int64_t>(&extent)) {
      pbf_writer(dimension).add_int64(kDimValue, *number);
    } else if (!std::get<std::string>(extent).empty()) {
      pbf_writer(dimension).add_string(kDimParam, std::get<std::string>(extent));
    }
    pbf_writer(bytes).add_message(kDim, dimension);
  }
  return bytes;
}

void write_port(pbf_writer value, const Model::Port& port) {
  enum Field : uint8_t { kName = 1, kType = 2, kTensorType = 1, kElementType = 1, kShape = 2 };
  value.add_string(kName, port.name);
  pbf_writer type(value, kType);
  pbf_writer tensor(type, kTensorType);
  tensor.add_enum(kElementType, type_number(port.dtype));
  tensor.add_message(kShape, shape_bytes(port.shape));
}

void write_graph(pbf_writer graph, const Model& model) {
  enum Field : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12 };
  for (const Model::Operation& operation : model.operations) write_operation({graph, kNode}, operation);
  graph.add_string(kName, "model");
  for (const Model::Initializer& each : model.initializers) write_initializer({graph, kInitializer}, each);
  for (const Model::Port& port : model.inputs) write_port({graph, kInput}, port);
  for (const Model::Port& port : model.outputs) write_port({graph, kOutput}, port);
}

void check_length(int64_t bytes) {
  if (bytes > kMaxBytes) unsupported("the model takes {} bytes, and an ONNX file holds {}", bytes, kMaxBytes);
}

}  // namespace

void Model::remove_unused() {
  std::unordered_set<std::string> used;
  for (const Port& output : outputs) used.insert(output.name);
  const auto is_unused = [&](const Operation& operation) {
    return std::ranges::none_of(operation.outputs,
                                [&](const std::string& name) { return used.contains(name); });
  };
  for (auto operation = operations.rbegin(); operation != operations.rend(); ++operation) {
    if (!is_unused(*operation)) used.insert(operation->inputs.begin(), operation->inputs.end());
  }
  std::erase_if(operations, is_unused);
  std::erase_if(initializers, [&](const Initializer& each) { return !used.contains(each.name); });
}

int type_number(DType dtype) {
  constexpr std::array kNumbers{9, 2, 3, 5, 6, 7, 10, 16, 1, 11, 14, 15};
  static_assert(kNumbers.size() == static_cast<size_t>(DType::kComplex128) + 1);
  return kNumbers[static_cast<size_t>(dtype)];
}

std::string serialize(const Model& model) {
  enum Field : uint8_t { kIr = 1, kProducer = 2, kGraph = 7, kOpsetImport = 8, kVersion = 2 };
  constexpr int64_t kUsualOperationBytes = 256;
  int64_t weight_bytes = 0;
  for (const Model::Initializer& each : model.initializers)
    weight_bytes += byte_size(each.dtype, each.weight->shape());
  check_length(weight_bytes);

  std::string bytes;
  bytes.reserve(weight_bytes + kUsualOperationBytes * std::ssize(model.operations));
  pbf_writer proto(bytes);
  proto.add_int64(kIr, kIrVersion);
  proto.add_string(kProducer, "Oarlock");
  write_graph({proto, kGraph}, model);
  pbf_writer(proto, kOpsetImport).add_int64(kVersion, kOpset);
  check_length(std::ssize(bytes));
  return bytes;
}

}  // namespace oarlock::onnx
