#include <stdio.h>
int cells[8][8];
int main(int argc, char **argv) {
  int bad = 0; // @hit
#pragma omp parallel for collapse(2) num_threads(2)
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++) {
      if (cells[i][j] < 0) { // @hit @1/2
        puts("negative cell"); // @missed
        bad = 1; // @missed
      }
      cells[i][j] = i + j; // @hit
    }
  return bad; // @hit
}
