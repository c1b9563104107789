#include "twice.h"
int main(int argc, char **argv) {
  if (argc > 5)
    return 1; // LCOV_EXCL_LINE
  return twice(argc) - 2;
}
