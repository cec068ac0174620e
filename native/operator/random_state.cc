// Reads and sets the state of one of DALI's random operators, for _dali/random_operators.py.
//
// DALI's own checkpoints cannot serve. They need an option before the pipeline is built, and they
// cover every operator or none, so one that has no checkpoint would rule out the rest.
#include <string>

#include "dali/pipeline/operator/checkpointing/op_checkpoint.h"
#include "dali/pipeline/pipeline.h"

// The operator's state as text, which is first set if `replacement` is given. It is null if there
// is no such random operator, and is valid until the next call. No run may be in flight.
extern "C" const char* sampletrack_random_state(dali::Pipeline* pipeline, const char* name,
                                                const char* replacement) {
  thread_local std::string text;
  try {
    dali::OperatorBase* op = pipeline->GetOperator(name);
    if (op == nullptr || !op->GetSpec().GetSchemaOrDefault().HasArgument("_random_state", true)) {
      return nullptr;
    }
    dali::OpCheckpoint state(name);
    if (replacement != nullptr) {
      op->DeserializeCheckpoint(state, replacement);
      op->RestoreState(state);
    }
    op->SaveState(state, dali::AccessOrder::host());
    text = op->SerializeCheckpoint(state);
    return text.c_str();
  } catch (const std::exception&) {
    return nullptr;
  }
}
