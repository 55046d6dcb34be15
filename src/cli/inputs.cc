// A model's inputs, from the files and offsets on the command line.
#include "cli/commands.h"
#include "cli/npy.h"
#include "cli/numbers.h"

namespace oarlock {

std::vector<LodTensor> read_inputs(const Session& session, const InputOptions& options) {
  const std::vector<Port>& ports = session.ports(Side::kInput);
  std::vector<LodTensor> inputs(ports.size());
  size_t next = 0;
  for (const std::string& argument : options.files) {
    const size_t equals = argument.find('=');
    const bool named = equals != std::string::npos;
    const size_t index = named ? session.find_port(Side::kInput, argument.substr(0, equals)) : next++;
    require(index < ports.size(), "the model has {} inputs, so {} is one too many", ports.size(), argument);
    require(!inputs[index].tensor.defined(), "the input \"{}\" is given twice", ports[index].name);
    inputs[index].tensor = read_npy(named ? argument.substr(equals + 1) : argument);
  }
  for (const std::string& argument : options.lods) {
    const size_t equals = argument.rfind('=');
    require(equals != std::string::npos, "--lod takes NAME=0,5,12, not \"{}\"", argument);
    const size_t index = session.find_port(Side::kInput, argument.substr(0, equals));
    inputs[index].lod.push_back(parse_integers(argument.substr(equals + 1)));
  }

  std::vector<std::string> missing;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].needed || inputs[i].tensor.defined()) continue;
    missing.push_back(format("\"{}\" ({}{})", ports[i].name, ports[i].dtype, ports[i].shape));
  }
  require(missing.empty(), "the model needs {}; give each as --input NAME=FILE.npy", join(missing, ", "));
  return inputs;
}

}  // namespace oarlock
