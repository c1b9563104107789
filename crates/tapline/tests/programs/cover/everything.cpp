// Runs all of itself, so no line may be missed.
#include <cstdio>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

static int destroyed;

struct Guard {
    std::string name;
    explicit Guard(const char *text) : name(text) {}
    ~Guard() {
        destroyed++; // @hit
    }
};

struct Pair {
    Guard first{"first"};
    Guard second{"second"};
};

struct Shape {
    virtual ~Shape() {
        destroyed++; // @hit
    }
    virtual int area() const = 0;
};

struct Square : Shape {
    int side;
    explicit Square(int length) : side(length) {
    }
    int area() const override {
        return side * side; // @hit
    }
};

static std::string greeting = "hello";

[[noreturn]] static void fail(const std::string &why) {
    Guard guard("fail");
    throw std::runtime_error(why); // @hit
}

static int checked(int value) {
    if (value < 0) { // @2/2
        throw std::invalid_argument("negative"); // @hit
    }
    if (value > 100) { // @2/2
        fail("large"); // @hit
    }
    return value;
}

static int sign(int value) {
    if (value < 0) { // @2/2
        return -1; // @hit
    }
    else
    {
        return 1; // @hit
    }
}

static std::string describe(int value) {
    std::string text = greeting;
    text += std::to_string(value); // @hit
    return text;
}

static std::string either(bool is_short) {
    std::string longer = "a longer one";
    if (is_short) // @2/2
        return "short"; // @hit
    return longer;
}

enum class Colour { Red, Green, Blue, Cyan, Magenta, Yellow };

static const char *name(Colour colour) {
    switch (colour) {
    case Colour::Red:
        return "red"; // @hit
    case Colour::Green:
        return "green"; // @hit
    case Colour::Blue:
        return "blue"; // @hit
    case Colour::Cyan:
        return "cyan"; // @hit
    case Colour::Magenta:
        return "magenta"; // @hit
    default:
        return "yellow"; // @hit
    }
}

// Neither instance runs all of it.
template <typename T> static T larger(T one, T other) {
    if (one < other) { // @2/2
        return other; // @hit
    }
    return one; // @hit
}

static int counter() {
    static Guard guard("static"); // @hit @0/0
    return (int)guard.name.size();
}

static int attempt(int value) {
    try {
        Guard guard("attempt");
        return checked(value); // @hit
    } catch (const std::invalid_argument &) { // @0/0
        return -1; // @hit
    }
    catch (const std::exception &error)
    {
        std::string message = error.what(); // @hit
        return (int)message.size();
    }
}

static void rethrow() {
    try {
        fail("again");
    } catch (...) {
        destroyed++; // @hit
        throw;
    }
}

int main() {
    int sum = attempt(1) + attempt(-1) + attempt(1000) + sign(-2) + sign(2) + counter();
    try {
        rethrow();
    } catch (const std::runtime_error &) {
        sum++; // @hit
    }
    std::vector<std::string> words = {describe(1), either(true), either(false)};
    for (int index = 0; index < 6; index++) { // @2/2
        Pair pair;
        if (index == 1) // @2/2
            continue;
        words.push_back(name(Colour(index)));
    }
    words.push_back(name(Colour::Green));
    std::function<void(const std::string &)> add = [&sum](const std::string &word) {
        sum += (int)word.size(); // @hit
    };
    for (const auto &word : words) {
        add(word);
    }
    std::unique_ptr<Shape> shape(new Square(3));
    sum += shape->area() + larger(1, 2) + (int)larger(2.5, 1.5);
    std::printf("%d %d\n", sum, destroyed);
    return 0;
}
