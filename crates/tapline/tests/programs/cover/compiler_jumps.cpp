// Only the lines with a marker have a condition. The compiler adds jumps to most of the others.
#include <new>
#include <string>

struct Base { virtual ~Base() {} };
struct Other { int other = 1; };
struct Derived : Base, Other {};
struct Row {
    Row() : cells(new std::string[2]) {}
    ~Row() { delete[] cells; }
    std::string names[3];
    std::string *cells;
};

static Base *make() { return new (std::nothrow) Derived; }
static int length(const std::string &text) { return (int)text.size(); } // @missed

static int conversions(unsigned long long large, double real) {
    double wide = large;
    unsigned long long narrow = real;
    return (int)(wide + narrow);
}

static int casts(Base *base) {
    Derived *derived = dynamic_cast<Derived *>(base);
    Other *other = derived;
    if (dynamic_cast<Derived *>(base)) // @1/2
        return other->other;
    return 0; // @missed
}

int main(int count, char **) {
    Row row;
    Base *base = make();
    int sum = casts(base) + conversions(count, 1.0);
    delete make();
    if (base) delete base; // @1/2
    if (count > 5 && length("long") > 1) // @1/4
        sum++; // @missed
    return sum - 3;
}
