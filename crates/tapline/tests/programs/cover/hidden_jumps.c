#include <stdarg.h>
static int first(int n, ...) {
  va_list ap;
  va_start(ap, n);
  int v = va_arg(ap, int); // @hit
  va_end(ap);
  return v; // @hit
}
static double widen(unsigned long v) {
  return v; // @hit
}
int main(void) {
  return (int)widen(first(1, 0)); // @hit
}
