/* A list whose head is dropped. */
#include "leak.h"

struct node { struct node *next; char payload[32]; };

int main(void) {
    struct node *head = calloc(1, 40), *tail = head;      // @lost 40
    for (int i = 0; i < 9; i++) {
        tail = tail->next = calloc(1, 40);                // @indirect 360
    }
    lose(head);
    return 0;
}
