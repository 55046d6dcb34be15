// Operators that factorize matrices or solve linear systems. All compute in double precision.
#include <cfloat>
#include <numeric>

#include "operators/linalg/complex.h"
#include "operators/linalg/factorizations.h"
#include "operators/shapes/common.h"

namespace oarlock {
namespace {

Value in_double(const Value& x) { return cast(x, promote(x.dtype(), DType::kFloat64)); }

// The input in double precision, checked to be a stack of matrices.
Value matrices(const Op& op, std::string_view name = "x") {
  const Value x = op.input(name);
  require(x.rank() >= 2 && x.dtype() >= DType::kFloat32, "{} must hold matrices of floats, not {}", name, x);
  return in_double(x);
}

Value square_matrices(const Op& op, std::string_view name = "x") {
  Value x = matrices(op, name);
  require(x.dim(-2) == x.dim(-1), "the matrices of {} must be square", op.input(name));
  return x;
}

// Back to the precision of the input x.
Value rounded(const Op& op, const Value& result) {
  const DType dtype = op.input("x").dtype();
  return cast(result, is_complex(result.dtype()) ? promote(dtype, DType::kComplex64) : real_type(dtype));
}

// One tensor of this shape for each matrix of x.
TensorType for_each_of(const Value& x, const Dims& shape, DType dtype) {
  return {dtype, joined(leading_dims(x, -2), shape)};
}

Dim shorter_side(const Value& x) { return min(x.dim(-2), x.dim(-1)); }
Value transposed(const Value& x) { return swap_axes(x, -1, -2); }
Value adjoint(const Value& x) { return conjugate(transposed(x)); }
Value on_main_diagonal(const Value& x) { return equal(diagonal_numbers(x.dim(-2), x.dim(-1)), 0); }
Value identity_like(const Value& x) { return broadcast_to(cast(on_main_diagonal(x), x.dtype()), x.shape()); }

// ---- Linear systems

Value solved_by(HostFunction solver, const Value& a, const Value& b) {
  require(a.dim(-2) == b.dim(-2), "the matrices {} and the right sides {} differ in rows", a.shape(),
          b.shape());
  const Dims batch = broadcast_shape(leading_dims(a, -2), leading_dims(b, -2));
  const auto spread = [&](const Value& x) {
    return broadcast_to(cast(x, promote(a.dtype(), b.dtype())), joined(batch, trailing_dims(x, -2)));
  };
  const Value sides = spread(b);
  return host("solve", {spread(a), sides}, sides.type(), std::move(solver));
}

Value inverted(const Value& a) { return solved_by(factorizations::solve, a, identity_like(a)); }

Value solve_triangular(const Value& a, const Value& b, bool upper) {
  const auto solver = [upper](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    factorizations::solve_triangular(inputs, outputs, upper);
  };
  return solved_by(solver, a, b);
}

Value with_unit_diagonal(const Value& a) { return where(on_main_diagonal(a), 1, a); }

// y holds one vector for all the matrices, a vector for each, or matrices.
Value solve(const Op& op) {
  const Value a = square_matrices(op);
  const Value b = op.input("y");
  const bool vectors = b.rank() == 1 || b.shape() == leading_dims(a, -1);
  const Value x = solved_by(factorizations::solve, a, vectors ? unsqueeze(b, -1) : b);
  return rounded(op, vectors ? squeeze(x, -1) : x);
}

Value triangular_solve(const Op& op) {
  Value a = square_matrices(op);
  if (op.flag("unitriangular")) a = with_unit_diagonal(a);
  const bool transpose = op.flag("transpose");
  return rounded(op, solve_triangular(transpose ? transposed(a) : a, op.input("y"),
                                      op.flag("upper", true) != transpose));
}

// x holds the right sides and y the factor.
Value cholesky_solve(const Op& op) {
  const Value factor = square_matrices(op, "y");
  const Value lower = op.flag("upper") ? adjoint(factor) : factor;
  return rounded(op, solve_triangular(adjoint(lower), solve_triangular(lower, op.input("x"), false), true));
}

Value inverse(const Op& op) { return rounded(op, inverted(square_matrices(op))); }

Value matrix_power(const Op& op) {
  const int64_t exponent = op.integer("n");
  const Value x = square_matrices(op);
  Value square = rounded(op, exponent < 0 ? inverted(x) : x);
  Value result;
  for (int64_t bits = exponent; bits != 0; bits /= 2) {
    if (bits % 2 != 0) result = result ? matmul(result, square) : square;
    square = matmul(square, square);
  }
  return result ? result : identity_like(square);
}

// ---- Determinants

Value determinant_factors(const Op& op) {
  const Value x = square_matrices(op);
  return host("determinant", {x}, for_each_of(x, {x.dim(-1)}, x.dtype()),
              factorizations::determinant_factors);
}

// Before 2.5, one matrix gave [1]. The declared shape is no guide here: Paddle declares the input's.
Value product_of_factors(const Op& op, const Value& factors, Combine combine) {
  return reduce(factors, combine, {-1}, factors.rank() == 1 && math::written_before(op, 2005000));
}

Value determinant(const Op& op) {
  return rounded(op, product_of_factors(op, determinant_factors(op), Combine::kProduct));
}

// The signs, stacked on the logarithms of the magnitudes.
Value slogdet(const Op& op) {
  const Value factors = determinant_factors(op);
  const Value sizes = abs(factors);
  const Value signs = where(equal(sizes, 0), 0, factors / sizes);
  return rounded(op, stack({product_of_factors(op, signs, Combine::kProduct),
                            product_of_factors(op, log(sizes), Combine::kSum)},
                           0));
}

// ---- Triangular factors

Value cholesky(const Op& op) {
  const Value x = square_matrices(op);
  const bool upper = op.flag("upper");
  const Value lower = host("cholesky", {upper ? adjoint(x) : x}, x.type(), factorizations::cholesky);
  return rounded(op, upper ? adjoint(lower) : lower);
}

Results lu(const Op& op) {
  if (!op.flag("pivot", true)) unsupported("pivot=false is not supported, as on Paddle's CPU");
  const Value x = matrices(op);
  const Values results =
      host("lu", {x},
           {x.type(), for_each_of(x, {shorter_side(x)}, DType::kInt32), for_each_of(x, {}, DType::kInt32)},
           factorizations::lu);
  return {rounded(op, results[0]), results[1], op.is_pir() ? results[2] : with_rank(results[2], 1)};
}

// Applies each list of exchanges to 0, 1, 2...
void order_rows(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const int64_t rows = outputs[0].dim(-1);
  const int64_t* exchange = inputs[0].data<int64_t>();
  for (int64_t start = 0; start < outputs[0].size(); start += rows) {
    int64_t* order = outputs[0].data<int64_t>() + start;
    std::iota(order, order + rows, 0);
    for (int64_t row = 0; row < inputs[0].dim(-1); ++row, ++exchange) {
      require(*exchange >= 1 && *exchange <= rows, "the pivot {} is not a row from 1 to {}", *exchange, rows);
      std::swap(order[row], order[*exchange - 1]);
    }
  }
}

// The P of A = PLU.
Value permutation_matrices(const Value& pivots, Dim rows, DType dtype) {
  require(pivots.dim(-1) <= rows, "the pivots {} are more than the {} rows", pivots, rows);
  const Value order = host("order_rows", {cast(pivots, DType::kInt64)},
                           TensorType{DType::kInt64, joined(leading_dims(pivots, -1), {rows})}, order_rows);
  return cast(equal(unsqueeze(order, -2), iota_along(2, 0, rows)), dtype);
}

Results lu_unpack(const Op& op) {
  const Value x = op.input("x");
  const Value above = diagonal_numbers(x.dim(-2), x.dim(-1));
  return {permutation_matrices(op.input("pivots"), x.dim(-2), x.dtype()),
          narrow(with_unit_diagonal(where(above < 0, x, 0)), -1, 0, shorter_side(x)),
          narrow(where(above >= 0, x, 0), -2, 0, shorter_side(x))};
}

// x holds the right sides.
Value lu_solve(const Op& op) {
  Value factors = square_matrices(op, "lu");
  const Value b = matrices(op);
  const Value p = permutation_matrices(op.input("pivots"), factors.dim(-1), factors.dtype());
  const int transposition = op.choice("trans", {"N", "T", "C"});
  if (transposition == 0) {
    const Value halfway = solve_triangular(with_unit_diagonal(factors), matmul(p, b, true), false);
    return rounded(op, solve_triangular(factors, halfway, true));
  }
  factors = transposition == 1 ? transposed(factors) : adjoint(factors);
  const Value halfway = solve_triangular(factors, b, false);
  return rounded(op, matmul(p, solve_triangular(with_unit_diagonal(factors), halfway, true)));
}

// ---- Orthogonal factors

Results qr(const Op& op) {
  enum Mode : uint8_t { kReduced, kComplete, kOnlyR };
  const int mode = op.choice("mode", {"reduced", "complete", "r"});
  const Value x = matrices(op);
  const Dim inner = mode == kComplete ? x.dim(-2) : shorter_side(x);
  const TensorType r = for_each_of(x, {inner, x.dim(-1)}, x.dtype());
  if (mode == kOnlyR)
    return {rounded(op, zeros({0}, x.dtype())), rounded(op, host("qr", {x}, r, factorizations::qr))};
  const Values factors =
      host("qr", {x}, {for_each_of(x, {x.dim(-2), inner}, x.dtype()), r}, factorizations::qr);
  return {rounded(op, factors[0]), rounded(op, factors[1])};
}

TensorType spectrum_type(const Value& x) { return for_each_of(x, {shorter_side(x)}, DType::kFloat64); }

Value eigenvalues(const Value& x) {
  return host("eigenvalues", {x}, spectrum_type(x), factorizations::hermitian_eigen);
}
Value singular_values(const Value& x) {
  return host("singular_values", {x}, spectrum_type(x), factorizations::svd);
}

Results eigh(const Op& op) {
  Value x = square_matrices(op);
  if (op.choice("uplo", {"L", "U"}) == 1) x = adjoint(x);
  if (!op.wants("eigenvectors")) return rounded(op, eigenvalues(x));
  const Values results = host("eigh", {x}, {spectrum_type(x), x.type()}, factorizations::hermitian_eigen);
  return {rounded(op, results[0]), rounded(op, results[1])};
}

struct Svd {
  Value u, s, vh;
};

Svd decomposed(const Value& x, bool full) {
  const TensorType u = for_each_of(x, {x.dim(-2), full ? x.dim(-2) : shorter_side(x)}, x.dtype());
  const TensorType vh = for_each_of(x, {full ? x.dim(-1) : shorter_side(x), x.dim(-1)}, x.dtype());
  const Values results = host("svd", {x}, {spectrum_type(x), u, vh}, factorizations::svd);
  return {results[1], results[0], results[2]};
}

Value svdvals(const Op& op) { return rounded(op, singular_values(matrices(op))); }

Results svd(const Op& op) {
  if (!op.wants("u") && !op.wants("vh")) return {Value(), svdvals(op)};
  const Svd factors = decomposed(matrices(op), op.flag("full_matrices"));
  return {rounded(op, factors.u), rounded(op, factors.s), rounded(op, factors.vh)};
}

double input_epsilon(const Op& op) {
  return real_type(op.input("x").dtype()) == DType::kFloat32 ? FLT_EPSILON : DBL_EPSILON;
}

Value largest_in_spectrum(const Value& spectrum) { return reduce(spectrum, Combine::kMax, {-1}, true); }

// Counts the singular values above both an absolute tolerance and a share of the largest.
Value matrix_rank(const Op& op) {
  const Value spectrum =
      op.flag("hermitian") ? abs(eigenvalues(square_matrices(op))) : singular_values(matrices(op));
  const Value x = op.input("x");
  const Value usual_share = scalar(max(x.dim(-2), x.dim(-1)), DType::kFloat64) * input_epsilon(op);
  const bool use_default = op.flag("use_default_tol", true);
  const Value absolute = op.has_input("tol") ? in_double(op.input("tol"))
                                             : scalar(use_default ? 0 : op.number("tol", 0), DType::kFloat64);
  Value share = use_default ? usual_share : scalar(0, DType::kFloat64);
  if (op.type() == "matrix_rank_atol_rtol") {
    share = op.has_input("rtol") ? op.input("rtol") : where(absolute > 0, 0, usual_share);
  }
  const Value tolerance =
      maximum(unsqueeze(absolute, -1), unsqueeze(share, -1) * largest_in_spectrum(spectrum));
  return sum(cast(spectrum > tolerance, op.is_pir() ? DType::kInt64 : DType::kInt32), {-1});
}

// The least-squares solution of least norm. The driver "gels" takes the rank to be full.
Results lstsq(const Op& op) {
  enum Driver : uint8_t { kGels, kGelsy };
  const int driver = op.choice("driver", {"gels", "gelsy", "gelsd", "gelss"});
  const Value a = matrices(op);
  const Value b = matrices(op, "y");
  const Value rcond = op.scalar("rcond", DType::kFloat64, 0);
  const Svd factors = decomposed(a, false);
  const Value share =
      driver == kGels ? scalar(0, DType::kFloat64) : where(rcond < 0, input_epsilon(op), rcond);
  const Value kept = factors.s > share * largest_in_spectrum(factors.s);
  const Value scaled = unsqueeze(where(kept, 1 / factors.s, 0), -1) * matmul(adjoint(factors.u), b);
  const Value solution = matmul(adjoint(factors.vh), scaled);
  const bool has_residuals = driver != kGelsy && a.dim(-2) > a.dim(-1);
  const Value residuals =
      has_residuals ? sum(square(abs(matmul(a, solution) - b)), {-2}) : zeros({0}, DType::kFloat64);
  return {rounded(op, solution), rounded(op, residuals), sum(cast(kept, DType::kInt32), {-1}),
          rounded(op, factors.s)};
}

}  // namespace

void add_decomposition_operators(OperatorTable& table) {
  table.add("solve", "x y -> out", solve);
  table.add("triangular_solve", "x y -> out", triangular_solve);
  table.add("cholesky_solve", "x y -> out", cholesky_solve);
  table.add("inverse", "x|Input -> out|Output", inverse);
  table.add("matrix_power", "x -> out", matrix_power);
  table.add("determinant>det", "x|Input -> out", determinant);
  table.add("slogdeterminant>slogdet", "x|Input -> out", slogdet);
  table.add("cholesky", "x -> out", cholesky);
  table.add("lu", "x ; pivot|pivots -> out pivots infos", lu);
  table.add("lu_unpack", "x pivots -> pmat l u", lu_unpack);
  table.add(">lu_solve", "x lu pivots -> out", lu_solve);
  table.add("qr", "x -> q r", qr);
  table.add("eigh,eigvalsh", "x -> eigenvalues eigenvectors", eigh);
  table.add("svd", "x -> u s vh", svd);
  table.add(">svdvals", "x -> s", svdvals);
  table.add("matrix_rank>matrix_rank,matrix_rank_tol,matrix_rank_atol_rtol", "x tol|TolTensor rtol -> out",
            matrix_rank);
  table.add("lstsq", "x y rcond -> solution residuals rank singular_values", lstsq);
}

}  // namespace oarlock
