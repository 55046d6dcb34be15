#include "formats/parameters.h"

#include <algorithm>
#include <bit>

#include "formats/file_kind.h"
#include "formats/model_limits.h"
#include "formats/program_desc.h"

namespace oarlock {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor records are little-endian");

constexpr std::string_view kMismatch = "the program and the weights may come from different models";
constexpr int32_t kMaxDescriptionBytes = 1024;

struct Record {
  DType dtype;
  Shape shape;
  int64_t data_offset;

  int64_t end() const { return data_offset + byte_size(dtype, shape); }
};

template <class Number>
Number take(const ByteSource& source, int64_t& offset) {
  Number number{};
  source.read(offset, sizeof(number), &number);
  offset += sizeof(number);
  return number;
}

// A version, LoD levels, another version, a TensorDesc with its length, and the elements.
Record read_record_header(const ByteSource& source, int64_t offset) {
  const auto require_intact = [start = offset](bool condition) {
    require(condition, "the file is damaged: there is no tensor record at byte {}", start);
  };
  require_intact(take<uint32_t>(source, offset) == 0);
  const auto lod_levels = take<uint64_t>(source, offset);
  require_intact(lod_levels <= kMaxLodLevels);
  for (uint64_t level = 0; level < lod_levels; ++level) {
    const auto level_bytes = take<int64_t>(source, offset);
    source.require_range(offset, level_bytes);
    offset += level_bytes;
  }
  require_intact(take<uint32_t>(source, offset) == 0);
  const auto description_bytes = take<int32_t>(source, offset);
  require_intact(description_bytes > 0 && description_bytes <= kMaxDescriptionBytes);
  TensorDesc tensor = decode_tensor_desc(source.read(offset, description_bytes));

  const std::optional<DType> dtype = dtype_numbered(tensor.dtype_number);
  if (!dtype) unsupported("its elements have Paddle's type {}, which cannot be read", tensor.dtype_number);
  Record record{*dtype, std::move(tensor.shape), offset + description_bytes};
  source.require_range(record.data_offset, byte_size(record.dtype, record.shape));
  return record;
}

// Paddle's quantiser and its converter to half precision store narrower types than they declare.
bool can_stand_for(DType stored, DType declared) {
  return stored == declared || (is_float(declared) && (is_float(stored) || size_of(stored) == 1));
}

// Element counts are compared, not shapes: the quantiser stores a scale declared [C] as [1,C].
Record read_record_of(const Variable& parameter, const ByteSource& source, int64_t offset) {
  Record record = read_record_header(source, offset);
  const bool is_fixed = parameter.shape && std::ranges::count(*parameter.shape, -1) == 0;
  const Shape& shape = is_fixed ? *parameter.shape : record.shape;
  const DType dtype = parameter.dtype.value_or(record.dtype);
  require(element_count(shape) == element_count(record.shape) && can_stand_for(record.dtype, dtype),
          "the program declares {}{}, but the file holds {}{}; {}", dtype, shape, record.dtype, record.shape,
          kMismatch);
  record.shape = shape;
  return record;
}

Tensor read_elements(const ByteSource& source, const Record& record) {
  Tensor tensor(record.dtype, record.shape);
  source.read(record.data_offset, tensor.byte_size(), tensor.bytes());
  // A stored bool may be any byte.
  return record.dtype == DType::kBool ? tensor.converted(DType::kUInt8).converted(DType::kBool) : tensor;
}

void set_weight(Variable& parameter, const Record& record, Weight::Source source) {
  parameter.dtype = record.dtype;
  parameter.shape = record.shape;
  parameter.weight = std::make_shared<Weight>(record.dtype, record.shape, std::move(source));
}

void require_weights_file(const ByteSource& source) {
  const FileKind kind = file_kind(source.head());
  if (kind != FileKind::kWeights) refuse_file(kind, "a weights file");
}

void add_reads(const Block& block, std::vector<int>& reads) {
  const auto add = [&](const std::vector<VariableId>& variables) {
    for (const VariableId variable : variables) {
      if (variable != kUnassigned) ++reads[variable];
    }
  };
  for (const Operation& operation : block.operations) {
    for (const Slot& slot : operation.inputs) add(slot.variables);
    for (const Block& inner : operation.blocks) add_reads(inner, reads);
  }
  add(block.yields);
}

}  // namespace

std::vector<int> count_reads(const Program& program) {
  std::vector<int> reads(program.variables.size());
  add_reads(program.main, reads);
  return reads;
}

void sort_as_stored(const Program& program, std::span<VariableId> parameters) {
  std::ranges::sort(
      parameters, {}, [&](VariableId id) -> const auto& { return program.variables[id].name; });
}

void attach_combined_weights(Program& program, std::vector<VariableId> parameters,
                             const std::shared_ptr<const ByteSource>& source) {
  sort_as_stored(program, parameters);
  const auto file = [&] { return source->name(); };
  at_place(file, [&] { require_weights_file(*source); });

  int64_t offset = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    Variable& parameter = program.variables[parameters[i]];
    require(offset < source->size(),
            "{}: the file ends after {} of the program's {} parameters; it is cut short, or {}",
            source->name(), i, parameters.size(), kMismatch);
    const Record record = at_place([&] { return format("{}: parameter \"{}\"", file(), parameter.name); },
                                   [&] { return read_record_of(parameter, *source, offset); });
    set_weight(parameter, record, [source, record] { return read_elements(*source, record); });
    offset = record.end();
  }
  require(offset == source->size(), "{}: {} bytes are left after the program's {} parameters; {}",
          source->name(), source->size() - offset, parameters.size(), kMismatch);
}

void attach_separate_weights(Program& program, std::span<const VariableId> parameters,
                             const std::filesystem::path& folder) {
  for (const VariableId id : parameters) {
    Variable& parameter = program.variables[id];
    const std::filesystem::path path =
        std::filesystem::absolute(separate_weight_path(folder, parameter.name));
    const ByteSource source(path);
    const Record record = at_place([&] { return source.name(); },
                                   [&] {
                                     require_weights_file(source);
                                     return read_record_of(parameter, source, 0);
                                   });
    // The file is opened again later, since a model may have more of them than a process may hold open.
    set_weight(parameter, record, [path, record] {
      const ByteSource reopened(path);
      return at_place([&] { return reopened.name(); }, [&] { return read_elements(reopened, record); });
    });
  }
}

std::filesystem::path separate_weight_path(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path relative(name);
  require(!relative.has_root_path() && name.find('\0') == std::string::npos &&
              std::find(relative.begin(), relative.end(), "..") == relative.end(),
          "the parameter name \"{}\" leads out of the model's folder", name.c_str());
  return folder / relative;
}

}  // namespace oarlock
