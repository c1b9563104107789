/* A DLL that frees its block only when the process ends. */
#include "portable.h"

static void *block;

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH) block = HeapAlloc(GetProcessHeap(), 0, 4321);
    if (reason == DLL_PROCESS_DETACH) HeapFree(GetProcessHeap(), 0, block);
    return TRUE;
}
