#include "lower/fuse.h"

#include "lower/in_place.h"
#include "lower/merge.h"

namespace gx::lower {

Plan fuse(Plan plan, const Buffers& destinations, const Types& types, bool in_loop) {
  // A small output of a step is better computed in registers, and stored once.
  const int64_t private_bytes = in_loop ? max_private_state_bytes : 0;
  elide_copies(plan, destinations);
  write_results_in_place(plan, destinations, private_bytes);
  merge_stages(plan);
  write_results_in_place(plan, destinations, private_bytes);  // Merging brings last uses forward.
  if (copy_results(plan, destinations, types)) merge_stages(plan);
  return plan;
}

}  // namespace gx::lower
