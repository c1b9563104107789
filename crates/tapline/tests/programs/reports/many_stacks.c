/* Builds a tree recursively, so that every node has a deep stack of its own. The tree is then lost. */
#include "portable.h"

struct node {
    struct node *left, *right;
};

struct node *volatile root;

static struct node *parse(int depth) {
    struct node *node = calloc(1, sizeof *node); // @node
    if (depth > 0) {
        node->left = parse(depth - 1);
        node->right = parse(depth - 1);
    }
    return node;
}

static struct node *parse_below(int frames, int depth) {
    return frames > 0 ? parse_below(frames - 1, depth) : parse(depth);
}

int main(int argc, char **argv) {
    root = parse_below(30, atoi(argv[1]));
    root = NULL;
    clear_stack();
    return 0;
}
