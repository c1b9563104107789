/* The entry point of a DLL, which need not define DllMain. */
#pragma comment(linker, "/alternatename:DllMain=shim_DllMain")
enum { DLL_PROCESS_ATTACH = 1 };
void shim_init(void);
int DllMain(void *, unsigned long, void *);

int shim_DllMain(void *module, unsigned long reason, void *reserved) { return 1; }

int _DllMainCRTStartup(void *module, unsigned long reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH) shim_init();
    return DllMain(module, reason, reserved);
}
