/* Two shared pointers keep each other alive. */
#include "leak.h"

#include <memory>

struct Node { std::shared_ptr<Node> other; };

static NOINLINE void tie() {
    std::shared_ptr<Node> nodes[2];
    for (size_t i = 0; i < opaque(2); i++) nodes[i] = std::make_shared<Node>();   // @lost * @indirect *
    nodes[0]->other = nodes[1];
    nodes[1]->other = nodes[0];
}

int main() { tie(); }
