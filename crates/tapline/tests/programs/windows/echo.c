/* Prints its arguments, and the text that they were split from. */
#include "portable.h"
#include <shellapi.h>

static void print(const char *label, const WCHAR *text) {
    char utf8[1024];
    WideCharToMultiByte(CP_UTF8, 0, text, -1, utf8, sizeof utf8, NULL, NULL);
    printf("%s<%s>\n", label, utf8);
}

int main(void) {
    int count;
    WCHAR **words = CommandLineToArgvW(GetCommandLineW(), &count);
    for (int i = 1; i < count; i++) print("", words[i]);
    print("line ", GetCommandLineW());
    LocalFree(words);
    return 0; // @end
}
