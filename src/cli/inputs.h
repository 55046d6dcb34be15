// A model's inputs, from the command line.
#pragma once

#include <string>
#include <vector>

#include "cli/json_report.h"
#include "cli/picture_options.h"
#include "runtime/model.h"

namespace oarlock {

// As they were typed.
struct InputOptions {
  std::vector<std::string> files;   // "NAME=FILE.npy", or "FILE.npy" for the next input in the model's order.
  std::vector<std::string> lods;    // "NAME=0,5,12"; a name repeats for each further level.
  std::vector<std::string> shapes;  // "NAME=1,3,640,640", or "1,3,640,640" for the next input.
  PictureOptions pictures;          // For the files that are not .npy.
};

// Of an argument in `files`.
bool names_a_picture(const std::string& argument);

// Without planning the model, so all count as needed.
std::vector<Port> input_ports(const Program& program);
std::vector<Port> output_ports(const Program& program);

// In the model's order, and undefined where there is no file.
std::vector<LodTensor> read_given_inputs(const std::vector<Port>& ports, const InputOptions& options);

// Likewise, but refuses to leave out one that is needed.
std::vector<LodTensor> read_inputs(const std::vector<Port>& ports, const InputOptions& options);

// Likewise, but makes up the values of those that have no file, the same every time.
std::vector<LodTensor> read_or_invent_inputs(const std::vector<Port>& ports, const InputOptions& options);

// The names, types and shapes, for a report.
std::string describe_inputs(const std::vector<Port>& ports, const std::vector<LodTensor>& inputs);
void report_inputs(JsonReport& json, std::string_view key, const std::vector<Port>& ports,
                   const std::vector<LodTensor>& inputs);

}  // namespace oarlock
