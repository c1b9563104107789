// Uses the parts of C++20 that give functions unusual names.
#include <algorithm>
#include <coroutine>
#include <memory>
#include <ranges>
#include <string>
#include <variant>
#include <vector>

struct Left {
    virtual ~Left() {}
};
struct Right {
    virtual Right *self() { return this; }
    virtual void act() {}
};
struct Both : Left, Right {
    Both *self() override { return this; }
    void act() override {}
};
struct Shared : virtual Right {
    void act() override {}
    int count = 0;
};

struct Task {
    struct promise_type {
        Task get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
};

Task pause_once() { co_await std::suspend_never{}; }

thread_local std::string greeting = "hello";

namespace own {
template <class T> typename std::enable_if<!std::is_same<T, char>::value, int>::type chosen(T) { return 0; }
template <std::integral T> int constrained(T value) {
    return [=](T other) { return value - other; }(value);
}
template <class... T> int forwarded(int, T &&...) { return 0; }
template <class... T> auto sum(T... values) -> decltype((values + ... + 0)) { return (values + ... + 0); }
template <unsigned long N> struct Box {
    template <class T> Box(T, const char *) {}
};
int größe() { return 0; }
} // namespace own

int main() {
    Both both;
    Shared shared;
    pause_once();
    auto text = std::make_shared<std::string>(greeting);
    std::variant<int, std::string> either = *text;
    std::visit([](auto &&) {}, either);
    std::vector<int> numbers{3, 1, 2};
    std::ranges::sort(numbers);
    int total = 0;
    for (int number : numbers | std::views::filter([](int n) { return n > 3; })) total += number;
    own::Box<4> box(1.0, "");
    total += own::chosen(2) + own::chosen(2L) + own::constrained(1) + own::größe();
    return total + own::forwarded(1) + own::forwarded(1, total, 'c', 2.0) + own::sum(1, -1L);
}
