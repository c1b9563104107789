int parse(int x) { return x; }
int main(int argc, char **) {
  const char *error = nullptr;
  int seen = 0;
  while (!error && seen < 1) { // @3/4
    switch (argc) { // @1/2
    case 1:
      if (parse(argc)) { // @1/2
        seen++;
      } else {
        error = "bad"; // @missed
      }
      break; // @hit
    default: // @either
      error = "other"; // @missed
      break; // @not-hit
    }
  }
  return error != nullptr;
}
