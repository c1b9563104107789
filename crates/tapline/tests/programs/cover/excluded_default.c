#include <stdlib.h>
enum light { RED, GREEN };
static int wait_for(enum light light) {
  switch (light) { // @2/2
  case RED:
    return 30;
  case GREEN:
    return 0;
  default:   // LCOV_EXCL_LINE
    abort(); // LCOV_EXCL_LINE
  }
}
int main(void) { return wait_for(RED) + wait_for(GREEN) - 30; }
