// The vectorised kernels. They know only pointers, extents and strides (in elements), and never
// throw, allocate or touch memory outside their operands. Each source here is compiled once for each
// instruction set.
#pragma once

#include <cstdint>

namespace oarlock::cpu {

// No vector is wider, so arrays padded to a multiple of this can be read in whole vectors.
inline constexpr int64_t kMaxLanes = 16;

// From this many lanes on, a panel may have a fold of 4 in one vector, or of 2 in one or three.
inline constexpr int64_t kLeastFoldedLanes = 8;

// One thing that is done to a sum y before it is stored. The arrays have an entry for each channel, and may
// be read kMaxLanes past the last.
struct EpilogueStage {
  enum Kind : uint8_t {
    kAffine,     // y * scale + bias
    kClamp,      // Between low and high.
    kLeaky,      // y < 0 ? y * scale : y
    kHardSwish,  // See ScalarOp.
    kAddFloats,  // y + residual

    // Only for kernels that read int8, and for finish_elements:
    kAddBytes,  // y + residual * scale
    kRoundEven,
    kRoundAway,
  };

  Kind kind;
  float low = 0, high = 0;
  const float *scale = nullptr, *bias = nullptr;
};

struct Epilogue {
  const EpilogueStage *begin = nullptr, *end = nullptr;
  bool gives_bytes = false;  // Stores int8; the stages then leave whole numbers in its range.
};

// Winograd's inner product: a1 b1 + a2 b2 = (a1 + b2)(a2 + b1) - a1 a2 - b1 b2. That is one multiplication
// for two, since the last terms are summed once for each row and once for each column. Of every three steps
// of the depth, one is plain and the next two are such a pair, which keeps adders and multipliers equally
// busy.
//
// It rounds about as a plain sum does only where both sides are of a size. So each column and row of the
// weights, and each row of the input, is first scaled by a power of two.
inline constexpr int kPairedDepth = 3;

struct Balance {
  // What starts the sums of each row and column, and what restores their scale.
  const float *row_terms, *row_factors;
  const float *column_terms, *column_factors;
  bool pairs;  // Otherwise every step is plain.
};

// Rows `first_row` to `m` of c[m, columns] = a[m, taps * run] b, for one panel of b.
//
// Row i of `a` starts at a + (i / line_length) * line_stride + (i % line_length) * a_stride, and is made of
// one run at each tap's offset. That is a matrix, or the windows of a convolution over the lines of a padded
// picture. The panel is [taps * run / fold, columns, fold], with rows padded to whole vectors. A fold of 2 or
// 4 fills the lanes that few columns would leave idle.
//
// For WordKernels each element of `a` and of the panel is a word.
struct PanelProduct {
  const float* a;
  int64_t a_stride, line_length, line_stride;
  const int64_t* tap_offsets;
  int64_t taps, run;
  const float* panel;
  int64_t first_row, m, columns;
  void* c;  // At channel 0, as `residual` is.
  int64_t c_stride, first_channel;
  int64_t fold = 1;
  bool accumulate;              // For floats: adds to what c holds.
  const int32_t* initial_sums;  // For integers: one for each column, padded to whole vectors.
  const Balance* balance;       // For PairedKernels.

  Epilogue epilogue;
  const void* residual;  // Laid out as c; null for none.

  // What the next call will use, to fetch in the meantime: its weights, and how far its c and residual lie
  // from these.
  const float* upcoming;
  int64_t upcoming_size, upcoming_c_offset;
};

struct ProductKernel {
  // The rows of the register tile for a panel of that many vectors; 0 past the widest.
  int64_t tile_rows[5];
  void (*multiply_panel)(const PanelProduct& product);
};

// Products of narrow values, of which a word of 32 bits holds several. Those of integers are exact.
struct WordKernels {
  const char* name;
  ProductKernel product;  // Null where floats are faster.
  int64_t values_per_word;
  uint8_t input_offset;  // Is added to each byte of `a`, for an instruction that takes them unsigned.

  // Turns each row of x[rows, count], which is int8 or float32, into words of `a`. A row's last word is
  // filled up with finite values.
  void (*make_words)(const void* x, int64_t rows, int64_t count, float* words);
};

// A packed matrix to scale in place, and the arrays that then describe it. All are padded to whole vectors.
struct WeightBalance {
  float* packed;
  int64_t depth, columns, panel_width;
  float* depth_factors;  // What the input is to be multiplied by.
  float *column_terms, *column_factors;
  float* scratch;  // [depth, lanes]
};

struct PairedKernels {
  ProductKernel product;  // Null where it is no faster.

  // False, and with the weights spoilt, if some are too large or not numbers, or if many are near zero: such
  // a column may ignore the very inputs that make a row large, and would still get their rounding.
  bool (*balance_weights)(const WeightBalance& balance);

  // Copies the product's rows of `a`, scaled, `stride` apart. False if one is beyond the range of pairs. The
  // terms and factors are written in whole vectors.
  bool (*balance_rows)(const PanelProduct& product, const float* depth_factors, float* out, int64_t stride,
                       float* terms, float* factors);
};

// One output row of a depthwise convolution of a [width, channels] picture of floats or int8. The weights are
// [vectors of channels, rows, columns, lanes]. A last vector that would be short overlaps the one before it,
// if there is one.
struct DepthwiseRow {
  const void* const* rows;  // Those under the window that lie within the picture.
  const float* weights;     // Of the first of those rows.
  int64_t weight_stride;    // From one vector of channels to the next.
  int64_t row_count, columns, stride, dilation, padding;
  int64_t input_width, output_width, channels;
  int64_t pixel_stride;  // Of the input and the output.
  void* output;
  Epilogue epilogue;
  const void* residual;

  // Another output row to compute, or null. Its first rows of input are the last `shared_rows` of this one's.
  const DepthwiseRow* below;
  int64_t shared_rows;
};

// Winograd's F(4, 3) turns 6 pixels along an axis into 6 independent products, and along both axes a 6x6 tile
// into 36. A transformed array is [points][tiles or input channels][channels], with `point_stride` between
// its parts.

struct WinogradInput {
  const float* rows[6];  // Null outside the picture.
  int64_t width, pixel_stride, channels;
  int64_t first_column, tiles;  // The column may be negative.
  float* transformed;           // It is written in whole vectors.
  int64_t tile_stride, point_stride;
};

// Weights that are too large to keep transformed are taken this many input channels at a time.
inline constexpr int64_t kWinogradPiece = 64;

// The 36 products of one such piece and one panel, for so few tiles that storing the transformed weights
// would take longer than using them. They are transformed in registers.
inline constexpr int64_t kFewWinogradTiles = 4;

struct WinogradProducts {
  const float* inputs;  // [36][kFewWinogradTiles][kWinogradPiece], whatever the tiles past the last hold.
  int64_t input_stride, tiles, channels;
  const float* taps;  // Nine of [channels][width], `tap_stride` apart.
  int64_t tap_stride, width;
  const float* upcoming_taps;
  float* sums;  // [36][tiles][width]
  int64_t sums_stride;
  bool accumulate;
};

struct WinogradOutput {
  const float* transformed;  // The channels of one panel, rounded up to whole vectors.
  int64_t point_stride;
  float* rows[4];  // At the first tile and channel; null past the last row.
  const float* residual_rows[4];
  int64_t width, pixel_stride, channels;
  Epilogue epilogue;
  int64_t first_channel;
};

struct WinogradKernels {
  // From a block's taps of `count` weights, each null for zeros, to [points][count]. Count is whole vectors.
  void (*weights)(const float* const (&taps)[9], int64_t count, float* transformed, int64_t point_stride);
  void (*input)(const WinogradInput& input);
  void (*output)(const WinogradOutput& output);
};

// The functions of the elementwise interpreter, as in graph/scalar_op.h.
enum class VectorOp : uint8_t {
  kNegate,
  kAbs,
  kFloor,
  kCeil,
  kTrunc,
  kRoundEven,
  kRoundAway,
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kErf,
  kSigmoid,
  kHardSwish,
  kGelu,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMin,
  kMax,
  kGate,  // a * sigmoid(b)
  kLeaky,
  // Kernels::map ends here. The rest have only a MapLoop.
  kExpm1,
  kLog1p,
  kSin,
  kCos,
  kAtan,
  kPow,
  kFloorDivide,
  kRemainder,
  kNot,
  kAnd,
  kOr,
  kXor,
  kEqual,
  kLess,
  kLessEqual,
  kSelect,
};

// The types that have loops of their own. A bool is a byte, and any but 0 is true.
enum class Element : uint8_t { kBool, kUInt8, kInt32, kInt64, kFloat, kDouble };

// One function of each element. Unused operands may be anything, and `out` may be an operand of its type.
// Returns false if an integer was to be divided by zero.
using MapLoop = bool (*)(const void* a, const void* b, const void* c, void* out, int64_t count);

inline constexpr int64_t kDoublePanel = 32;

// to[i * to_row + j] = from[i * from_row + j * from_step], on elements of 1, 2, 4, 8 or 16 bytes.
struct PlaneCopy {
  const void* from;
  int64_t from_row, from_step;
  void* to;
  int64_t to_row;
  int64_t rows, columns, element_size;
};

// The last is the sum of the squares of what is left after taking away a centre, which is in `out` on entry.
enum class Reduction : uint8_t { kSum, kMax, kMin, kSquares };

// One time step of one sequence. `x` and `product` (the state times the weight) are [gates, width].
struct CellStep {
  const float *x, *product, *extra;
  float *hidden, *cell;
  int64_t width;
  bool update_keeps_old;
};

struct Kernels {
  const char* name;
  int64_t lanes;

  // The table with half of the lanes, if there is one.
  const Kernels* narrower;

  ProductKernel product;
  PairedKernels pairs;
  WordKernels integers, natural_numbers, bfloat16;  // The second is for inputs from 0 to 127.

  // out = x * factor. False, and soon, if those are not all values of an int8 but for float32's rounding.
  bool (*try_bytes)(const float* x, int64_t count, float factor, int8_t* out);

  // out[i] = a[i * a_stride ...] . b
  void (*dot_rows)(const float* a, int64_t a_stride, int64_t rows, const float* b, int64_t depth, float* out);

  // out[columns] = sum of weights[i] * x[i * stride ...]
  void (*weigh_rows)(const float* x, int64_t stride, int64_t rows, int64_t columns, const float* weights,
                     float* out);

  // Does that many dependent multiply-adds on enough registers to fill the pipeline, and returns the FLOP
  // count.
  double (*saturate)(int64_t rounds);

  void (*depthwise_floats)(const DepthwiseRow& row);
  void (*depthwise_bytes)(const DepthwiseRow& row);

  // An epilogue that is the same for every channel, on elements that are int8 or floats.
  void (*finish_elements)(const void* x, bool bytes, int64_t count, const Epilogue& epilogue,
                          const void* residual, void* out);

  void (*fill)(float value, int64_t count, float* out);

  // x[pixels, channels] through an epilogue without a residual, into the channels of `out` from
  // `first_channel` on.
  void (*finish_pixels)(const float* x, int64_t stride, int64_t pixels, int64_t channels,
                        const Epilogue& epilogue, int64_t first_channel, float* out, int64_t out_stride);

  WinogradKernels winograd_down, winograd_across, winograd_both;
  void (*winograd_products)(const WinogradProducts& products);  // Null with too few registers.

  // Unused operands may be anything. `out` may be an operand.
  void (*map)(VectorOp op, const float* a, const float* b, const float* c, float* out, int64_t count);
  // For the types and functions that `map` lacks; null if there is none. `type` is that of the last operand.
  MapLoop (*map_loop)(VectorOp op, Element type);
  MapLoop (*cast_loop)(Element from, Element to);
  MapLoop round_to_halves;  // From float32 to float16. It may be null.
  // out[j] = the first row of x[rows, columns] that holds the extreme of column j, or a NaN. Not for bool.
  void (*find_extremes)(Element type, bool largest, const void* x, int64_t stride, int64_t rows,
                        int64_t columns, int64_t* out);

  // Reduces x[rows, columns] to out[columns], times `scale`. There is at least one row, and NaN wins.
  void (*reduce_columns)(Reduction reduction, const float* x, int64_t stride, int64_t rows, int64_t columns,
                         float scale, float* out);
  // Reduces contiguous rows to out[rows] likewise.
  void (*reduce_rows)(Reduction reduction, const float* x, int64_t rows, int64_t columns, float scale,
                      float* out);

  // Exponents are clamped below at `lowest`.
  void (*softmax_rows)(const float* x, int64_t rows, int64_t columns, float lowest, float* out);
  void (*softmax_columns)(const float* x, int64_t stride, int64_t rows, int64_t columns, float lowest,
                          float* out);
  // A softmax down the columns of x, in place, but for the factor that each column still needs. The columns
  // are whole vectors.
  void (*exp_columns)(float* x, int64_t rows, int64_t columns, float lowest, float* factors);
  void (*norm_rows)(const float* x, int64_t rows, int64_t columns, const float* gain, const float* bias,
                    float epsilon, float* out);

  // out[j * out_stride + i] = x[i * stride + j]
  void (*transpose)(const float* x, int64_t stride, int64_t rows, int64_t columns, float* out,
                    int64_t out_stride);
  void (*transpose_doubles)(const double* x, int64_t stride, int64_t rows, int64_t columns, double* out,
                            int64_t out_stride);
  void (*copy_plane)(const PlaneCopy& copy);

  // c[rows, columns] = a[rows, depth] times the first columns of panel[depth, kDoublePanel]
  void (*multiply_doubles)(const double* a, int64_t rows, int64_t depth, const double* panel, int64_t columns,
                           double* c, int64_t c_stride);

  // out[i] = sum of weights[t] * rows[t][i]
  void (*blend_rows)(const float* const* rows, const float* weights, int taps, int64_t count, float* out);
  // Output pixel p = sum of weights[p * taps + t] * the pixel at x + offsets[p * taps + t]. `x` may be read
  // kMaxLanes past its end.
  void (*blend_pixels)(const float* x, const int64_t* offsets, const float* weights, int taps, int64_t pixels,
                       int64_t channels, float* out);

  // See Cell in graph/parameters.h; the gates are sigmoids and the rest tanh. Each replaces `hidden`, but for
  // gru_reset, which leaves r * hidden in `cell`. gru_late_cell uses `cell` as scratch.
  void (*lstm_cell)(const CellStep& step);
  void (*gru_reset)(const CellStep& step);
  void (*gru_cell)(const CellStep& step);
  void (*gru_late_cell)(const CellStep& step);
};

}  // namespace oarlock::cpu
