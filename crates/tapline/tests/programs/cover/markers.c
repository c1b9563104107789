#include <stdio.h>
#include <stdlib.h>
// LCOV_EXCL_START
void dump(void) {
  puts("debug only"); // @absent
}
// LCOV_EXCL_STOP
// GCOVR_EXCL_START
void dump2(void) {
  puts("debug only"); // @absent
}
// GCOVR_EXCL_STOP
int main(int argc, char **argv) {
  if (argc > 5) // GCOVR_EXCL_BR_LINE
    abort(); // GCOVR_EXCL_LINE @absent
  if (argc > 6) // LCOV_EXCL_BR_LINE
    abort(); // GCOV_EXCL_LINE @absent
  return 0; // @hit
}
