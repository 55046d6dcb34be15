// Einstein summation, as a chain of batched matrix products.
#include <algorithm>

#include "operators/shapes/common.h"

namespace oarlock {
namespace {

// A tensor with one character for each axis. The axes of an ellipsis get the codes below 16, counted from the
// right so that they broadcast.
struct Labelled {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Dim extent(char label) const { return value.dim(axis(label)); }
};

constexpr std::string_view kEllipsis = "...";

bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

// The labels of one term of the equation, given how many axes its ellipsis stands for.
std::string expand_term(std::string term, int64_t ellipsis_rank) {
  const size_t place = term.find(kEllipsis);
  if (place != std::string::npos) term.erase(place, kEllipsis.size());
  require(std::ranges::all_of(term, is_letter), "a term may hold only letters and one ellipsis, not \"{}\"",
          term);
  for (int64_t code = 0; place != std::string::npos && code < ellipsis_rank; ++code) {
    term.insert(place, 1, static_cast<char>(code));
  }
  return term;
}

std::vector<Labelled> label_inputs(std::string_view terms, const Values& inputs) {
  require(std::ranges::count(terms, ',') + 1 == std::ssize(inputs), "\"{}\" does not name {} operands", terms,
          inputs.size());
  std::vector<Labelled> labelled;
  for (const Value& input : inputs) {
    const std::string term(terms.substr(0, terms.find(',')));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    labelled.push_back({input, expand_term(term, input.rank() - std::ranges::count_if(term, is_letter))});
    require(std::ssize(labelled.back().labels) == input.rank(), "\"{}\" does not name the axes of {}", term,
            input);
  }
  return labelled;
}

// Without an arrow, the result has the ellipsis and then, in order, the letters that appear once.
std::string output_labels(const std::string& equation, const std::vector<Labelled>& inputs) {
  std::string all;
  for (const Labelled& input : inputs) all += input.labels;
  std::ranges::sort(all);
  int64_t ellipsis_rank = 0;
  std::string term(kEllipsis);
  for (const char label : all) {
    if (!is_letter(label)) {
      ellipsis_rank = label + 1;
    } else if (all.find(label) == all.rfind(label)) {
      term += label;
    }
  }
  if (const size_t arrow = equation.find("->"); arrow != std::string::npos) term = equation.substr(arrow + 2);
  std::string labels = expand_term(term, ellipsis_rank);
  for (const char label : labels) {
    require(all.find(label) != std::string::npos && labels.find(label) == labels.rfind(label),
            "each letter of the result \"{}\" must appear once there, and also in an operand", term);
  }
  return labels;
}

// Takes the diagonal of axes that share a label, and sums over the labels that are not `needed`.
Labelled simplified(Labelled x, const std::string& needed) {
  for (const char label : std::string(x.labels)) {
    const size_t first = x.labels.find(label);
    const size_t last = x.labels.rfind(label);
    if (first == last) continue;
    const auto columns = static_cast<int64_t>(last);
    require(x.extent(label) == x.value.dim(columns), "axes {} and {} of {} share a letter but not an extent",
            first, last, x.value);
    x.value = diagonal(x.value, 0, x.axis(label), columns);
    x.labels.erase(last, 1).erase(first, 1) += label;
  }
  Axes summed;
  std::string kept;
  for (const char label : x.labels) {
    if (needed.find(label) == std::string::npos) {
      summed.push_back(x.axis(label));
    } else {
      kept += label;
    }
  }
  return {sum(x.value, summed), kept};
}

Value in_order(const Labelled& x, const std::string& labels) {
  Axes order;
  for (const char label : labels) order.push_back(x.axis(label));
  return transpose(x.value, order);
}

Dims extents_of(const Labelled& x, const std::string& labels) {
  Dims extents;
  for (const char label : labels) extents.push_back(x.extent(label));
  return extents;
}

// The product of two simplified operands, summed over the shared labels that are not `needed`.
Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) != std::string::npos ? batch : inner) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !a.has(label); });

  const Dims depth = broadcast_shape(extents_of(a, inner), extents_of(b, inner));
  const auto as_matrices = [&](const Labelled& x, const std::string& own) {
    const Dims leading = extents_of(x, batch);
    const Dims outer = extents_of(x, own);
    const Value whole = broadcast_to(in_order(x, batch + own + inner), joined(joined(leading, outer), depth));
    return reshape(whole, joined(leading, {product(outer), product(depth)}));
  };
  const Value left = as_matrices(a, rows);
  const Value right = swap_axes(as_matrices(b, columns), -1, -2);
  const Value result = inner.empty() ? left * right : matmul(left, right);
  const Dims shape = joined(leading_dims(result, -2), joined(extents_of(a, rows), extents_of(b, columns)));
  return {reshape(result, shape), batch + rows + columns};
}

Value einsum(const Op& op) {
  constexpr size_t kMaxEquationLength = 1024;
  std::string equation = op.text("equation");
  std::erase(equation, ' ');
  require(equation.size() <= kMaxEquationLength, "an equation of {} characters is past the limit of {}",
          equation.size(), kMaxEquationLength);
  const std::vector<Labelled> inputs = label_inputs(equation.substr(0, equation.find("->")), op.inputs("x"));
  const std::string output = output_labels(equation, inputs);
  const auto needed_after = [&](size_t index) {
    std::string labels = output;
    for (const Labelled& later : std::span(inputs).subspan(index + 1)) labels += later.labels;
    return labels;
  };

  Labelled result = simplified(inputs[0], needed_after(0));
  for (size_t i = 1; i < inputs.size(); ++i) {
    result = contracted(result, simplified(inputs[i], needed_after(i) + result.labels), needed_after(i));
  }
  return scalar_as_declared(op, in_order(result, output));
}

}  // namespace

void add_einsum_operators(OperatorTable& table) { table.add("einsum", "x|Operands -> out", einsum); }

}  // namespace oarlock
