// Spells the control flow of Fluid and 2.x programs with "if", "while" and ordinary legacy operators.
#pragma once

#include "formats/draft.h"

namespace oarlock {

// The end of a block that `depth` others enclose.
struct BlockEnd {
  Draft& draft;
  Block& block;
  int depth;
};

// Runs `body` if the one-element `condition` is true.
void append_if(const BlockEnd& end, VariableId condition, Block body);

// Runs `body`, which reassigns `condition`, for as long as that is true.
void append_while(const BlockEnd& end, VariableId condition, Block body);

// A condition: whether each of `tensors` has elements.
VariableId append_all_have_elements(const BlockEnd& end, const std::vector<VariableId>& tensors);

// The `recurrent` operator, which runs its body once for each row of its inputs.
struct Recurrence {
  struct Sequence {
    VariableId whole, step;  // Outside and inside the body.
  };
  struct State {
    VariableId initial, previous, next;
  };

  std::vector<Sequence> inputs, outputs;
  std::vector<State> states;
  bool reverse = false;
  Block body;
};

void append_recurrence(const BlockEnd& end, Recurrence recurrence);

}  // namespace oarlock
