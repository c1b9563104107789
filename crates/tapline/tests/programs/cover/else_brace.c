int main(int argc, char **argv) {
  int x;
  if (argc > 5) { // @1/2
    x = 1; // @missed
  } else {
    x = 0; // @hit
  }
  return x;
}
