/* Recursion gives every node a stack of its own. One tree is kept and one dropped. */
#include "leak.h"

struct tree { struct tree *left, *right; };
struct tree *volatile kept;

static struct tree *grow(int depth) {
    struct tree *tree = calloc(1, 32);    // @lost 32 @indirect 4032 @reachable 480
    if (depth > 1) tree->left = grow(depth - 1), tree->right = grow(depth - 1);
    return tree;
}

int main(void) {
    kept = grow(4);
    lose(grow(7));
    return 0;
}
