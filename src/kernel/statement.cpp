#include "kernel/statement.h"

namespace gx::kernel {
namespace {

template <class Repetition>
void repeat(Block& block, Index extent, const std::function<void(Block&, Index)>& body) {
  if (extent.bounds().high <= 0) return;
  Repetition repetition{new_axis(extent)};
  body(repetition.body, repetition.axis.variable);
  if (extent == 1) {
    block.add(std::move(repetition.body));
  } else {
    block.add(std::move(repetition));
  }
}

}  // namespace

std::vector<Axis> Sweep::all_axes() const {
  std::vector<Axis> all = axes;
  append(all, reduced_axes);
  return all;
}

Buffer* Block::allocate(DType dtype, Extent elements) {
  return buffers.emplace_back(new_buffer(dtype, elements));
}

void Block::add(Statement statement) {
  if (Block* nested = statement.as<Block>(); nested != nullptr && nested->buffers.empty()) {
    for (Statement& inner : nested->statements) statements.push_back(std::move(inner));
  } else {
    statements.push_back(std::move(statement));
  }
}

void Block::assign(std::vector<Store> stores) { add(Sweep{.stores = std::move(stores)}); }

void Block::loop(Index extent, const std::function<void(Block&, Index)>& body) {
  repeat<Loop>(*this, extent, body);
}

void Block::when(Expr condition, const std::function<void(Block&)>& body) {
  loop(Index(cast(int64, condition)), [&](Block& once, Index) { body(once); });
}

void Block::grid(Index tasks, const std::function<void(Block&, Index)>& body) {
  repeat<Grid>(*this, tasks, body);
}

std::vector<Block*> Statement::blocks() {
  if (auto* block = as<Block>()) return {block};
  if (auto* loop = as<Loop>()) return {&loop->body};
  if (auto* grid = as<Grid>()) return {&grid->body};
  if (auto* loop = as<While>()) return {&loop->head, &loop->body};
  std::vector<Block*> cases;
  if (auto* choice = as<Switch>()) {
    for (Block& block : choice->cases) cases.push_back(&block);
  }
  return cases;
}

std::vector<const Block*> Statement::blocks() const {
  const std::vector<Block*> inside = const_cast<Statement*>(this)->blocks();
  return {inside.begin(), inside.end()};
}

Sweep copy(const Buffer* to, const Buffer* from, DType dtype, Index elements) {
  const Axis axis = new_axis(elements);
  return {.axes = {axis},
          .stores = {{{to, dtype, axis.variable}, load({from, dtype, axis.variable})}}};
}

}  // namespace gx::kernel
