// Needs no headers, so that it builds for Microsoft's ABI too. It is never run.
void work(int);

struct Guard {
    ~Guard();
};

int guarded(int value) {
    try {
        Guard guard;
        work(value);
    } catch (int) {
        work(0); // @catch
    }
    return value;
}

#ifdef _MSC_VER
int structured(int value) {
    __try {
        work(value);
    } __except (value > 1) {
        work(1); // @catch
    }
    return value;
}

// Stand-ins for the runtime.
extern "C" int __CxxFrameHandler3() { return 3; }
extern "C" int __C_specific_handler() { return 4; }
extern "C" int _except_handler3() { return 5; }
extern "C" void __std_terminate() {}
int type_info_table __asm__("??_7type_info@@6B@");
#endif

Guard::~Guard() {}

void (*volatile hook)();

void work(int) { hook(); }

int main() { return guarded(1); }
