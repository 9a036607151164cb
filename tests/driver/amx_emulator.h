#pragma once

// A software model of the AMX instructions that Gradix emits, written from Intel's manual.
namespace gx::test {

/// From now on, a tile instruction that the processor refuses is carried out in a handler of
/// SIGILL. One that real hardware would refuse too ends the process, with the reason.
void emulate_amx();

/// How many threads have set up emulated tile registers and not yet released them.
int threads_holding_emulated_tiles();

}  // namespace gx::test
