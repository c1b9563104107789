// Two leaks, and a third that this run never reaches. Build it with -g and run `tapline check` on it.
#include <cstdio>
#include <cstdlib>

void func1() {
    int *numbers = new int[50];
    numbers[0] = 1;
    delete[] numbers;
}

void func2() {
    int *numbers = new int[200];
    numbers[0] = 2;
}

void func3() {
    char *text = static_cast<char *>(std::malloc(100));
    text[0] = '3';
}

// No leak checker sees this one, because nothing calls it. `tapline check` lists it as a site that never ran.
void func4() {
    char *text = static_cast<char *>(std::calloc(10, 4));
    text[0] = '4';
}

int main(int argc, char **) {
    func1();
    func2();
    func3();
    if (argc > 1) {
        func4();
    }
    std::puts("done");
    return 0;
}
