struct Shape {
  virtual ~Shape() = default;
  virtual int sides() const = 0;
};
struct Tri : Shape {
  Tri() { n = 3; } // @hit
  int sides() const override { return n; } // @hit
  int n;
};
int main() {
  Tri t; // @hit
  return t.sides() - 3; // @hit
}
