#include "cli/inputs.h"

#include <random>

#include "cli/files.h"
#include "cli/npy.h"
#include "cli/numbers.h"
#include "cli/picture.h"
#include "formats/model_files.h"

namespace oarlock {
namespace {

// Stands for a free extent other than the batch. It suits strides up to 256.
constexpr int64_t kDefaultExtent = 256;

Port port_of(const Program& program, VariableId id, const std::string& name) {
  if (id == kUnassigned) return {name};
  const Variable& variable = program.variables[id];
  return {name, variable.dtype.value_or(DType::kFloat32), variable.shape.value_or(Shape()),
          variable.lod_level};
}

size_t find_input(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  require(found != ports.end(), "the model has no input \"{}\"; its inputs are {}", name, names);
  return found - ports.begin();
}

struct Argument {
  std::optional<std::string> name;
  std::string value;
};

// A path may have a "=" of its own.
Argument split_argument(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || is_file(argument)) return {std::nullopt, argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

bool is_picture_input(const Port& port) { return port.shape.size() == 4; }

// The value that each input is given; empty if none. A value without a name goes to the next free input, or
// if `wants_picture` to the next that could be a picture.
std::vector<std::string> assign_to_inputs(const std::vector<Port>& ports,
                                          const std::vector<std::string>& arguments,
                                          bool (*wants_picture)(const std::string&)) {
  std::vector<std::string> values(ports.size());
  for (const std::string& argument : arguments) {
    const auto [name, value] = split_argument(argument);
    const bool skips = !name && wants_picture(value) && std::ranges::any_of(ports, is_picture_input);
    size_t index = name ? find_input(ports, *name) : 0;
    while (!name && index < ports.size() &&
           (!values[index].empty() || (skips && !is_picture_input(ports[index])))) {
      ++index;
    }
    require(index < ports.size(), "the model has {} inputs, so {} is one too many", ports.size(), argument);
    require(values[index].empty(), "the input \"{}\" is given twice", ports[index].name);
    require(!value.empty(), "nothing is given for the input \"{}\"", ports[index].name);
    values[index] = value;
  }
  return values;
}

bool is_picture_shape(const std::string& shape) { return parse_integers(shape).size() == 4; }

// Gives a detector the size of its pictures, in the inputs for it that have no value yet.
void fill_size_inputs(const std::vector<Port>& ports, int64_t batch, PictureSize original,
                      PictureSize resized, std::vector<LodTensor>& inputs) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor row = size_input(ports[i], original, resized);
    if (inputs[i].tensor.defined() || !row.defined()) continue;
    const Tensor rows = inputs[i].tensor = Tensor(row.dtype(), {batch, row.size()});
    for (int64_t item = 0; item < batch; ++item) {
      std::copy_n(row.bytes(), row.byte_size(), rows.bytes() + item * row.byte_size());
    }
  }
}

Shape default_shape(const Port& port, const Lod& lod) {
  Shape shape = port.shape;
  const int64_t rows = !lod.empty() && !lod.back().empty() ? lod.back().back()
                       : port.lod_level > 0                ? kDefaultExtent
                                                           : 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 ? rows : kDefaultExtent;
  }
  return shape;
}

// Floats lie between 0 and 1. Integers are 1, which is a valid index, length and mask in most models.
Tensor invent_values(DType dtype, const Shape& shape, std::mt19937& random) {
  const Tensor values(DType::kFloat32, shape);
  for (float& value : values.elements<float>()) {
    value = dtype >= DType::kFloat16 ? static_cast<float>(random() >> 8) * 0x1p-24f : 1;
  }
  return values.converted(dtype);
}

// One sequence of all the rows.
Lod whole_sequence(const Port& port, const Shape& shape) {
  Lod lod(shape.empty() ? 0 : std::clamp(port.lod_level, 0, kMaxRank), {0, 1});
  if (!lod.empty()) lod.back().back() = shape[0];
  return lod;
}

}  // namespace

std::vector<Port> input_ports(const Program& program) {
  std::vector<Port> ports;
  for (const VariableId id : program.main.arguments)
    ports.push_back(port_of(program, id, program.variables[id].name));
  return ports;
}

std::vector<Port> output_ports(const Program& program) {
  std::vector<Port> ports;
  for (size_t i = 0; i < program.output_names.size(); ++i) {
    ports.push_back(port_of(program, program.main.yields[i], program.output_names[i]));
  }
  return ports;
}

bool names_a_picture(const std::string& argument) {
  const std::filesystem::path path = split_argument(argument).value;
  return lower_case_extension(path) != ".npy" && is_file(path) && !is_npy(path);
}

std::vector<LodTensor> read_given_inputs(const std::vector<Port>& ports, const InputOptions& options) {
  std::vector<LodTensor> inputs(ports.size());
  const std::vector<std::string> files = assign_to_inputs(ports, options.files, names_a_picture);
  std::optional<PreparedPicture> picture;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (files[i].empty()) continue;
    if (!names_a_picture(files[i])) {
      inputs[i].tensor = read_npy(files[i]);
      continue;
    }
    const Tensor pixels = read_picture(files[i]);
    const Preparation preparation = options.pictures.preparation();
    picture = at_place([&] { return files[i]; }, [&] { return prepare(pixels, preparation, ports[i]); });
    inputs[i].tensor = picture->tensor;
  }
  if (picture) fill_size_inputs(ports, 1, picture->original, picture->resized, inputs);
  for (const std::string& argument : options.lods) {
    const size_t equals = argument.rfind('=');
    require(equals != std::string::npos, "--lod takes NAME=0,5,12, not \"{}\"", argument);
    inputs[find_input(ports, argument.substr(0, equals))].lod.push_back(
        parse_integers(argument.substr(equals + 1)));
  }
  return inputs;
}

std::vector<LodTensor> read_inputs(const std::vector<Port>& ports, const InputOptions& options) {
  std::vector<LodTensor> inputs = read_given_inputs(ports, options);
  std::vector<std::string> missing;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].needed || inputs[i].tensor.defined()) continue;
    missing.push_back(format("\"{}\" ({}{})", ports[i].name, ports[i].dtype, ports[i].shape));
  }
  require(missing.empty(), "the model needs {}; give each as --input NAME=FILE.npy", join(missing, ", "));
  return inputs;
}

std::vector<LodTensor> read_or_invent_inputs(const std::vector<Port>& ports, const InputOptions& options) {
  std::vector<LodTensor> inputs = read_given_inputs(ports, options);
  const std::vector<std::string> texts = assign_to_inputs(ports, options.shapes, is_picture_shape);
  std::vector<Shape> shapes;
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto& [tensor, lod] = inputs[i];
    require(!tensor.defined() || texts[i].empty(), "the input \"{}\" has both a file and a shape; give one",
            ports[i].name);
    shapes.push_back(tensor.defined()   ? tensor.shape()
                     : texts[i].empty() ? default_shape(ports[i], lod)
                                        : parse_integers(texts[i]));
    require(std::ranges::none_of(shapes[i], [](int64_t extent) { return extent < 0; }),
            "the shape {} of the input \"{}\" has a negative extent; give the sizes of a real run", shapes[i],
            ports[i].name);
  }
  const auto picture = std::ranges::find(shapes, 4, &Shape::size);
  if (picture != shapes.end() && element_count(*picture) > 0) {
    const PictureSize size{(*picture)[2], (*picture)[3]};
    fill_size_inputs(ports, picture->front(), size, size, inputs);
  }
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs must be repeatable.
  for (size_t i = 0; i < ports.size(); ++i) {
    auto& [tensor, lod] = inputs[i];
    if (tensor.defined()) continue;
    tensor = at_place([&] { return format("the input \"{}\"", ports[i].name); },
                      [&] { return invent_values(ports[i].dtype, shapes[i], random); });
    if (lod.empty()) lod = whole_sequence(ports[i], shapes[i]);
  }
  return inputs;
}

std::string describe_inputs(const std::vector<Port>& ports, const std::vector<LodTensor>& inputs) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < ports.size(); ++i) parts.push_back(format("{} {}", ports[i].name, inputs[i].tensor));
  return parts.empty() ? "none" : join(parts, ", ");
}

void report_inputs(JsonReport& json, std::string_view key, const std::vector<Port>& ports,
                   const std::vector<LodTensor>& inputs) {
  json.add_objects(key, ports, [&](const Port& port) {
    const auto& [tensor, lod] = inputs[&port - ports.data()];
    json.add("name", port.name);
    json.add("dtype", tensor.dtype());
    json.add("shape", tensor.shape());
    json.add("lod", lod);
  });
}

}  // namespace oarlock
