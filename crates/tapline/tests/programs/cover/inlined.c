#include <stdio.h>
void greet(int x) {
  printf("greet ran %d\n", x); // @hit
}
int main(int c, char **v) {
  greet(c);
  return 0;
}
