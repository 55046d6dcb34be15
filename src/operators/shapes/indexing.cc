// Operators that read or write the elements which a tensor of indices or a mask chooses.
#include "operators/shapes/common.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// The index of gather or scatter. It may be a column, and since Paddle 3 it may count from the end.
Value row_indices(const Op& op, Dim extent) {
  Value index = op.input("index");
  if (index.rank() == 2) index = squeeze(index, 1);
  require(index.rank() <= 1, "the index must be a vector or a column, not {}", index);
  return op.version() >= 3000000 ? wrap_indices(index, extent) : index;
}

Operand gather_operator(const Op& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", 0);
  return with_lod_of_x(op, gather(x, row_indices(op, x.dim(axis)), axis));
}

Value index_select(const Op& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", 0);
  return gather(x, wrap_indices(flatten(op.input("index")), x.dim(axis)), axis);
}

// Without `overwrite`, a row becomes the sum of its updates alone.
Value scatter_operator(const Op& op) {
  const Value x = op.input("x");
  const Value rows = flatten(row_indices(op, x.dim(0)));
  Value updates = with_rank(op.input("updates"), x.rank());
  if (updates.dim(0) != rows.size()) updates = narrow(updates, 0, 0, rows.size());
  if (op.flag("overwrite", true)) return scatter(x, rows, updates, Combine::kReplace);
  return scatter(scatter(x, rows, scalar(0, x.dtype()), Combine::kReplace), rows, updates, Combine::kSum);
}

Value index_add(const Op& op) {
  const Value x = op.input("x");
  const int64_t axis = op.integer("axis", 0);
  const Value rows = wrap_indices(flatten(op.input("index")), x.dim(axis));
  const Value updates = move_axis(op.input("add_value"), axis, 0);
  return move_axis(scatter(move_axis(x, axis, 0), rows, updates, Combine::kSum), 0, axis);
}

// Places on the first `depth` axes of a tensor, as row-major positions among them.
struct Places {
  Value positions;
  int64_t depth;
};

Places places_in(const Value& x, const Values& coordinates) {
  return {flat_indices(coordinates, leading_dims(x, std::ssize(coordinates))), std::ssize(coordinates)};
}

Values last_axis_entries(const Value& x) {
  require(x.dim(-1) <= kMaxRank, "the index {} has more coordinates than a tensor has axes", x);
  Values entries;
  for (int64_t i = 0; i < x.dim(-1).pin(); ++i) entries.push_back(pick(x, -1, i));
  return entries;
}

// The last axis of `index` holds the coordinates of a place.
Places listed_places(const Value& x, const Value& index) {
  const Places places = places_in(x, last_axis_entries(index));
  return {broadcast_to(places.positions, leading_dims(index, -1)), places.depth};
}

// Each element of `index` stands for its own place, with the coordinate on `axis` replaced by its value.
Places places_along(const Value& x, const Value& index, int64_t axis) {
  require(index.rank() == x.rank(), "the index {} must have as many axes as {}", index, x);
  Values coordinates;
  for (int each = 0; each < x.rank(); ++each)
    coordinates.push_back(iota_along(x.rank(), each, index.dim(each)));
  coordinates[x.axis(axis)] = index;
  return places_in(x, coordinates);
}

Value as_rows(const Value& x, int64_t depth) {
  return reshape(x, joined({product(leading_dims(x, depth))}, trailing_dims(x, depth)));
}

Value read_at(const Value& x, const Places& places) {
  return gather(as_rows(x, places.depth), places.positions);
}

// `updates` broadcast to what read_at would give.
Value write_at(const Value& x, const Places& places, const Value& updates, Combine combine) {
  const Value all =
      broadcast_assigned(updates, joined(places.positions.shape(), trailing_dims(x, places.depth)));
  const Value rows = scatter(as_rows(x, places.depth), flatten(places.positions),
                             as_rows(all, places.positions.rank()), combine);
  return reshape(rows, x.shape());
}

Value gather_nd(const Op& op) {
  const Value x = op.input("x");
  return scalar_as_declared(op, read_at(x, listed_places(x, op.input("index"))));
}

Value scatter_nd_add(const Op& op) {
  const Value x = op.input("x");
  return write_at(x, listed_places(x, op.input("index")), op.input("updates"), Combine::kSum);
}

// x[i, j, ...] = value, where a mask stands for the coordinates of its true elements.
Value index_put(const Op& op) {
  const Value x = op.input("x");
  const Value value = cast(op.input("value"), x.dtype());
  const Values indices = op.inputs("indices");
  const bool accumulate = op.flag("accumulate");
  Values coordinates;
  for (const Value& index : indices) {
    if (index.dtype() != DType::kBool) {
      coordinates.push_back(index);
      continue;
    }
    const Dims covered = leading_dims(x, std::ssize(coordinates) + index.rank());
    require(index.shape() == Dims(covered.begin() + std::ssize(coordinates), covered.end()),
            "the mask {} does not fit {} at axis {}", index, x, coordinates.size());
    // One number under one mask needs no count, so it stays in the graph.
    if (indices.size() == 1 && value.size() == 1) {
      const Value number = reshape(value, {});
      return where(place_at(index, 0, x.rank()), accumulate ? x + number : number, x);
    }
    for (const Value& line : last_axis_entries(constant(nonzero_coordinates(tensor_of(index))))) {
      coordinates.push_back(line);
    }
  }
  return write_at(x, places_in(x, coordinates), value, accumulate ? Combine::kSum : Combine::kReplace);
}

Value take_along_axis(const Op& op) {
  const Value x = op.input("x");
  return read_at(x, places_along(x, op.input("index"), op.integer("axis")));
}

Value index_sample(const Op& op) {
  const Value x = op.input("x");
  require(x.rank() == 2, "the input must be a matrix, not {}", x);
  return read_at(x, places_along(x, checked_indices(op.input("index"), x.dim(1)), 1));
}

Value put_along_axis(const Op& op) {
  enum Reduction : uint8_t { kAssign, kAdd, kMul, kMultiply, kMean, kMax, kMin };
  constexpr std::array kCombines{Combine::kReplace, Combine::kSum, Combine::kProduct, Combine::kProduct,
                                 Combine::kSum,     Combine::kMax, Combine::kMin};
  const int reduction = op.choice("reduce", {"assign", "add", "mul", "multiply", "mean", "amax", "amin"});
  const Combine combine = kCombines[reduction];
  Value x = op.input("x");
  const Value index = op.input("index");
  const Places places = places_along(x, index, op.integer("axis"));
  Value values = with_rank(op.input("values"), index.rank());
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (values.dim(axis) > index.dim(axis)) values = narrow(values, axis, 0, index.dim(axis));
  }

  const bool include_self = op.flag("include_self", true);
  if (!include_self && reduction != kAssign) {
    const bool extreme = reduction == kMax || reduction == kMin;
    const Value neutral = extreme ? values : scalar(combine == Combine::kSum ? 0 : 1, x.dtype());
    x = write_at(x, places, neutral, Combine::kReplace);
  }
  Value result = write_at(x, places, values, combine);
  if (reduction != kMean) return result;
  const Value own = full(x.shape(), include_self ? 1 : 0, x.dtype());
  return result / maximum(write_at(own, places, scalar(1, x.dtype()), Combine::kSum), 1);
}

Operand where_operator(const Op& op) {
  return with_lod_of_x(op, where(op.input("condition"), op.input("x"), op.input("y")));
}

Value masked_fill(const Op& op) {
  const Value x = op.input("x");
  return where(op.input("mask"), cast(op.input("value"), x.dtype()), x);
}

Operand masked_select(const Op& op) {
  const Dims shape = broadcast_shape(op.input("x").shape(), op.input("mask").shape());
  const auto spread = [&](std::string_view name) { return flatten(broadcast_to(op.input(name), shape)); };
  const Tensor positions = nonzero_coordinates(tensor_of(spread("mask")));
  return with_lod(gather(spread("x"), flatten(constant(positions))), {});
}

Operand nonzero(const Op& op) { return with_lod(constant(nonzero_coordinates(op.tensor("condition"))), {}); }

// An id's place within its shard if that is the given one, and otherwise `ignore_value`.
Value shard_index(const Op& op) {
  const Value x = op.input("x");
  const Dim count = op.dim("index_num");
  const Dim shards = op.dim("nshards");
  const Dim shard = op.dim("shard_id");
  require(count > 0 && shard >= 0 && shard < shards, "there is no shard {} among {} shards of {} ids", shard,
          shards, count);
  const Dim size = ceil_div(count, shards);
  const Value ids = checked_indices(x, count);
  return cast(where(equal(ids / size, shard), ids % size, op.dim("ignore_value", -1)), x.dtype());
}

}  // namespace

void add_indexing_operators(OperatorTable& table) {
  table.add("gather", "x index axis -> out", gather_operator);
  table.add("index_select", "x index ; axis|dim -> out", index_select);
  table.add("scatter", "x index|Ids updates -> out", scatter_operator);
  table.add("index_add", "x index add_value -> out", index_add);
  table.add("gather_nd", "x index -> out", gather_nd);
  table.add("scatter_nd_add", "x index updates -> out", scatter_nd_add);
  table.add("index_put", "x indices value -> out", index_put);
  table.add("take_along_axis", "x|Input index -> out|Result", take_along_axis);
  table.add("index_sample", "x index -> out", index_sample);
  table.add("put_along_axis", "x|Input index values|Value -> out|Result", put_along_axis);
  table.add("where", "condition x y -> out", where_operator);
  table.add(">masked_fill", "x mask value -> out", masked_fill);
  table.add("masked_select", "x mask -> out|Y", masked_select, Evaluation::kEager);
  table.add("where_index>nonzero", "condition -> out", nonzero, Evaluation::kEager);
  table.add("shard_index", "x -> out", shard_index);
}

}  // namespace oarlock
