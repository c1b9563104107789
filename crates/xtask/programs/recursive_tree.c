/* Builds a binary tree as deep as the argument says, in which every node has a stack of its own. */
#include <stdlib.h>

struct node {
    struct node *left, *right;
};

static struct node *build(int depth) {
    struct node *made = calloc(1, sizeof *made);
    if (depth) {
        made->left = build(depth - 1);
        made->right = build(depth - 1);
    }
    return made;
}

static void destroy(struct node *node) {
    if (!node) return;
    destroy(node->left);
    destroy(node->right);
    free(node);
}

int main(int argc, char **argv) { destroy(build(atoi(argv[1]))); }
