// The field numbers are those of Anakin's graph.proto, node.proto and tensor.proto, which never reused one.
#include "formats/anakin_proto.h"

#include "formats/model_limits.h"
#include "formats/protobuf.h"

namespace oarlock {
namespace {

enum Type { kString = 0, kInt8 = 2, kFloat = 13, kDouble = 14, kBool = 20, kList = 30 };

struct MapEntry {
  std::string_view key, value;
};

MapEntry decode_map_entry(std::string_view message) {
  MapEntry entry;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) entry.key = field.bytes();
    if (field.number() == 2) entry.value = field.bytes();
  });
  return entry;
}

// Anakin's CacheDate; a single value has its first four fields too. The converters leave elements of earlier
// lists behind, so only `type` and `size` say which ones count.
struct List {
  int64_t type = kString;
  size_t size = 0;
  std::vector<std::string> strings;
  std::vector<int64_t> integers, bools;
  std::vector<float> reals;
  std::string_view int8s;

  void add(Field& field) {
    if (field.number() == 1) strings.emplace_back(field.bytes());
    if (field.number() == 2) field.append_integers(integers);
    if (field.number() == 3) field.append_float32s(reals);
    if (field.number() == 4) field.append_integers(bools);
  }
};

List decode_list(std::string_view message) {
  List list;
  for_each_field(message, [&](Field& field) {
    list.add(field);
    if (field.number() == 6) list.type = field.integer();
    if (field.number() == 7) list.size = static_cast<size_t>(field.integer());
    if (field.number() == 8) list.int8s = field.bytes();
  });
  return list;
}

Shape decode_shape(std::string_view message) {
  Shape shape;
  for_each_field(message, [&](Field& field) {
    if (field.number() != 3) return;
    for_each_field(field.bytes(), [&](Field& dims) {
      if (dims.number() == 1) dims.append_integers(shape);
    });
  });
  return declared_shape(std::move(shape));
}

// real = stored * scale, with one scale for all or one for each output channel.
std::vector<float> dequantize(std::string_view stored, const std::vector<float>& scales) {
  require(!scales.empty() && stored.size() % scales.size() == 0, "{} int8 weights cannot have {} scales",
          stored.size(), scales.size());
  std::vector<float> reals(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    reals[i] =
        static_cast<float>(static_cast<int8_t>(stored[i])) * scales[i / (stored.size() / scales.size())];
  }
  return reals;
}

AnakinTensor decode_tensor(std::string_view message) {
  AnakinTensor tensor;
  bool is_shared = false;
  Shape shape, logical_shape;
  List data, scales;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 2) is_shared = field.integer() != 0;
    if (field.number() == 3) tensor.shared_from = field.bytes();
    if (field.number() == 8) shape = decode_shape(field.bytes());
    if (field.number() == 9) logical_shape = decode_shape(field.bytes());
    if (field.number() == 10) data = decode_list(field.bytes());
    if (field.number() == 11) scales = decode_list(field.bytes());
  });
  if (is_shared) return tensor;
  if (!logical_shape.empty() && logical_shape != shape) {
    unsupported(
        "Anakin saved this model on a GPU, and rearranged these weights from {} to {} for its kernels; "
        "use the .anakin.bin that the converter wrote, not the saved one",
        logical_shape, shape);
  }

  const std::vector<float> reals =
      data.type == kInt8 ? dequantize(data.int8s, scales.reals) : std::move(data.reals);
  if (reals.empty()) return {};
  // The attribute may be a stale one, so only an operator that needs the shape may object to it.
  const bool shape_fits = std::ranges::count(shape, -1) == 0 && element_count(shape) == std::ssize(reals);
  return {.elements = shape_fits ? Tensor::of(reals, shape) : Tensor::of(reals)};
}

// A writer may leave out a single value that is zero. No supported operator has a list of lists.
Attribute to_attribute(const List& list) {
  const auto counted = [&](auto values) {
    values.resize(std::min(list.size, std::max<size_t>(values.size(), 1)));
    return Attribute(std::move(values));
  };
  if (list.type == kString) return counted(list.strings);
  if (list.type == kFloat || list.type == kDouble) {
    return counted(std::vector<double>(list.reals.begin(), list.reals.end()));
  }
  return counted(list.type == kBool ? list.bools : list.integers);
}

void add_attribute(const MapEntry& entry, AnakinNode& node) {
  List single{.size = 1};
  std::string_view list, tensor;
  for_each_field(entry.value, [&](Field& field) {
    single.add(field);
    if (field.number() == 8) list = field.bytes();
    if (field.number() == 10) tensor = field.bytes();
    if (field.number() == 14) single.type = field.integer();
  });
  if (tensor.empty()) {
    node.attributes[std::string(entry.key)] = to_attribute(single.type == kList ? decode_list(list) : single);
  } else {
    node.tensors[entry.key] =
        at_place([&] { return format("attribute {}", entry.key); }, [&] { return decode_tensor(tensor); });
  }
}

std::string_view first_field(std::string_view message) {
  std::string_view bytes;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) bytes = field.bytes();
  });
  return bytes;
}

AnakinNode decode_node(std::string_view message) {
  AnakinNode node{.name = first_field(message)};
  at_place([&] { return format("node \"{}\"", node.name); },
           [&] {
             for_each_field(message, [&](Field& field) {
               if (field.number() == 10) add_attribute(decode_map_entry(field.bytes()), node);
               if (field.number() == 15) node.type = first_field(field.bytes());
             });
           });
  return node;
}

// Version 0.1 lists the nodes' names. Later ones list messages that start with them.
void add_edges(const MapEntry& entry, AnakinGraph::Edges& edges) {
  std::vector<std::string_view> names, targets;
  for_each_field(entry.value, [&](Field& field) {
    if (field.number() == 1) names.push_back(field.bytes());
    if (field.number() == 2) targets.push_back(first_field(field.bytes()));
  });
  edges[entry.key] = std::move(targets.empty() ? names : targets);
}

}  // namespace

AnakinGraph decode_anakin_graph(std::string_view message) {
  AnakinGraph graph;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 2) graph.nodes.push_back(decode_node(field.bytes()));
    if (field.number() == 3) add_edges(decode_map_entry(field.bytes()), graph.producers);
    if (field.number() == 4) add_edges(decode_map_entry(field.bytes()), graph.consumers);
    if (field.number() == 6) graph.inputs.push_back(field.bytes());
    if (field.number() == 7) graph.outputs.push_back(field.bytes());
    require_within(std::ssize(graph.nodes), kMaxOperations, "operators");
  });
  require(!graph.inputs.empty() && !graph.outputs.empty(),
          "the file is cut short: it ends before it names its inputs and outputs; copy or download it again");
  return graph;
}

}  // namespace oarlock
