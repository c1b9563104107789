struct Source { virtual int read() = 0; };
struct Sink { virtual int write() = 0; };
struct File : Source, Sink {
  int read() override { return 1; } // @hit
  int write() override { return -1; } // @hit
};
int main() {
  File f; // @hit
  return f.read() + f.write(); // @hit
}
