// Functions that share lines or lie within each other. Some run only if the program is given an argument.
template <class T> T twice(T value) { return value + value; }

int unused(int n)
{
    return n > 2 ? n : -n;
}

template <class F>
int call_if(bool wanted, F function)
{
    return wanted ? function(3) : 0;
}

void also_unused() {}
static auto global = [](int n) { return n + 1; };

struct Box {
    int width() const { return 1; } int height() const { return 2; }
};

int main(int argc, char **)
{
    struct Local {
        int get() { return 4; }
    };
    auto on_several_lines = [argc](int n) {
        if (n > argc)
            return n * 2;
        return n;
    };
    int sum = call_if(argc > 1, on_several_lines);
    sum += call_if(argc > 1, [](int n) { return n > 0 && n < 9 ? 1 : 0; });
    if (argc > 1)
        sum += Local().get() + Box().height() + int(twice(1.5));
    sum += twice(argc) + global(argc) + Box().width();
    return sum == 0;
}
