// Operators that reach outside the graph: two that run, and those that are refused.
#include <cstdio>
#include <mutex>

#include "base/fork.h"
#include "operators/table.h"

namespace oarlock {
namespace {

// The first `summarize` elements; all if that is negative.
std::string summary(const Op& op, const Tensor& tensor) {
  const int64_t wanted = op.integer("summarize", -1);
  const int64_t count = wanted < 0 ? tensor.size() : std::min(wanted, tensor.size());
  const Tensor first = Tensor::borrow(tensor.dtype(), {count}, tensor.bytes());
  if (tensor.dtype() == DType::kFloat64) return to_text(first.to_vector<double>());
  return tensor.dtype() > DType::kInt64 ? to_text(first.to_vector<float>())
                                        : to_text(first.to_vector<int64_t>());
}

// Operators keep nothing between runs, so first_n counts the prints of each heading in the whole process.
bool is_among_first(const std::string& heading, int64_t limit) {
  static std::mutex mutex;
  static auto& counts = *new std::map<std::string, int64_t>;  // A run may outlast static destructors.
  const DelayFork delay;
  const std::lock_guard lock(mutex);
  return ++counts[heading] <= limit;
}

Operand print(const Op& op) {
  Operand input = op.operand("in");
  const auto [tensor, lod] = lod_tensor_of(input);
  const Variable* variable = op.declared_input("in");
  const bool backward_only = op.choice("print_phase", {"BOTH", "FORWARD", "BACKWARD"}) == 2;
  if (backward_only || !tensor.defined() || variable == nullptr) return input;
  const std::string message = op.text("message");
  const int64_t limit = op.integer("first_n", -1);
  if (limit > 0 && !is_among_first(variable->name + message, limit)) return input;

  std::string text = op.flag("print_tensor_name", true) ? format("Variable: {}\n", variable->name) : "";
  if (!message.empty()) text += format("  - message: {}\n", message);
  if (op.flag("print_tensor_lod", true)) text += format("  - lod: {}\n", lod);
  if (op.flag("print_tensor_shape", true)) text += format("  - shape: {}\n", tensor.shape());
  if (op.flag("print_tensor_type", true)) text += format("  - dtype: {}\n", tensor.dtype());
  text += format("  - data: {}\n", summary(op, tensor));
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
  return input;
}

Results check_assertion(const Op& op) {
  if (op.tensor("cond").item<bool>()) return Values();
  std::string shown;
  for (const Value& data : op.inputs("data"))
    shown += format("; {} is {}", data, summary(op, tensor_of(data)));
  fail("the model's assertion does not hold{}", shown);
}

}  // namespace

void add_effects_operators(OperatorTable& table) {
  table.add("print", "in -> out", print, Evaluation::kEffect);
  table.add("assert", "cond data", check_assertion, Evaluation::kEffect);

  table.refuse("save,save_combine,checkpoint_notify,recv_save", "would write files");
  table.refuse(
      "load,load_combine,read_file,read,create_py_reader,create_custom_reader,create_double_buffer_reader,"
      "create_recordio_file_reader,create_ctr_reader,open_files",
      "would read files or a data feeder; export the model with inputs instead");
  table.refuse("py_func,py_layer",
               "would run Python; register the function as an operator of your own instead");
  table.refuse(
      "send,recv,send_v2,recv_v2,p_send,p_recv,partial_send,partial_recv,send_and_recv,send_barrier,"
      "fetch_barrier,prefetch,listen_and_serv,fl_listen_and_serv,heter_listen_and_serv,"
      "distributed_lookup_table,distributed_push_sparse,pull_sparse,pull_sparse_v2,push_sparse,push_sparse_"
      "v2,"
      "push_dense,pull_box_sparse,pull_gpups_sparse,gen_nccl_id,c_gen_nccl_id,c_comm_init,c_comm_init_all,"
      "allreduce,all_reduce,all_gather,all_to_all,alltoall,reduce_scatter,barrier,c_allreduce_sum,"
      "c_allreduce_max,c_allreduce_min,c_allreduce_prod,c_allgather,c_broadcast,c_concat,c_reduce_sum,"
      "c_reducescatter,c_scatter,mp_allreduce_sum,global_gather,global_scatter",
      "would use the network; export the model for one machine");
  table.refuse("tensorrt_engine,anakin_engine,lite_engine,dlnne_engine,ngraph_engine,openvino_engine",
               "holds a part that Paddle compiled for another engine; use the model as it was before that");
}

}  // namespace oarlock
