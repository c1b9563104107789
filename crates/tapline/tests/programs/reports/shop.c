// Something for every report to show. Each line of input is an order; one that starts with `r` is a refund.
#include "portable.h"

struct order {
    struct order *next;
    char *note;
};

struct order *orders;

static void remember_order(void) {
    struct order *order = calloc(1, 1000); // @grows
    order->next = orders;
    orders = order;
}

static void refund(void) {
    free(malloc(64)); // @unrun
}

static void drop_receipt(void) {
    struct order *receipt = calloc(1, 48); // @lost
    receipt->note = malloc(300); // @indirect
}

static void drop_label(void) {
    /* A comment of two lines, with "</script><img src=x onerror=alert(1)>
       and <!-- <script> in it, which must all stay text. */
    char *label = strdup("</script><img src=x onerror=alert(1)>"); // @markup
    label[0] = 0;
}

int main(void) {
    drop_receipt();
    drop_label();
    clear_stack();
    announce();
    for (const char *line; (line = read_line());) {
        if (*line == 'r') // @partly
            refund(); // @missed
        else
            remember_order();
        say("done");
    }
    return 0;
}
