#include "cli/inputs.h"

#include <random>

#include "cli/npy.h"
#include "cli/numbers.h"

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

// The value that each input is given by "NAME=VALUE" or by its position; empty if none.
std::vector<std::string> assign_to_inputs(const std::vector<Port>& ports,
                                          const std::vector<std::string>& arguments) {
  std::vector<std::string> values(ports.size());
  size_t next = 0;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    const bool named = equals != std::string::npos;
    const size_t index = named ? find_input(ports, argument.substr(0, equals)) : next++;
    require(index < ports.size(), "the model has {} inputs, so {} is one too many", ports.size(), argument);
    require(values[index].empty(), "the input \"{}\" is given twice", ports[index].name);
    values[index] = named ? argument.substr(equals + 1) : argument;
    require(!values[index].empty(), "nothing is given for the input \"{}\"", ports[index].name);
  }
  return values;
}

std::vector<LodTensor> read_given_inputs(const std::vector<Port>& ports, const InputOptions& options) {
  std::vector<LodTensor> inputs(ports.size());
  const std::vector<std::string> files = assign_to_inputs(ports, options.files);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!files[i].empty()) inputs[i].tensor = read_npy(files[i]);
  }
  for (const std::string& argument : options.lods) {
    const size_t equals = argument.rfind('=');
    require(equals != std::string::npos, "--lod takes NAME=0,5,12, not \"{}\"", argument);
    inputs[find_input(ports, argument.substr(0, equals))].lod.push_back(
        parse_integers(argument.substr(equals + 1)));
  }
  return inputs;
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
  const std::vector<std::string> shapes = assign_to_inputs(ports, options.shapes);
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs must be repeatable.
  for (size_t i = 0; i < ports.size(); ++i) {
    auto& [tensor, lod] = inputs[i];
    require(!tensor.defined() || shapes[i].empty(), "the input \"{}\" has both a file and a shape; give one",
            ports[i].name);
    if (tensor.defined()) continue;
    const Shape shape = shapes[i].empty() ? default_shape(ports[i], lod) : parse_integers(shapes[i]);
    tensor = at_place([&] { return format("the input \"{}\"", ports[i].name); },
                      [&] { return invent_values(ports[i].dtype, shape, random); });
    if (lod.empty()) lod = whole_sequence(ports[i], shape);
  }
  return inputs;
}

}  // namespace oarlock
