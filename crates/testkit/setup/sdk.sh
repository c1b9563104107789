# Makes the current folder stand in for MSVC's linker and the Windows SDK: lld, MinGW's import libraries, and
# crt_*.c for the start-up objects.
set -euo pipefail
mingw=/usr/x86_64-w64-mingw32/lib
mkdir bin lib
ln -s "$(command -v lld-link-19)" bin/link.exe
for name in advapi32 bcrypt cfgmgr32 crypt32 dbghelp gdi32 kernel32 msimg32 ncrypt ntdll ole32 opengl32 psapi secur32 \
  shell32 synchronization user32 userenv winhttp winspool ws2_32; do
  ln -s "$mingw/lib$name.a" "lib/$name.lib"
done

{
  printf '%s\n' 'LIBRARY ucrtbase.dll' EXPORTS
  llvm-nm-19 "$mingw/libucrtbase.a" | sed -n 's/.* I __imp_\([A-Za-z0-9_]*\)$/\1/p' | sort -u
} >ucrt.def
llvm-dlltool-19 -m i386:x86-64 -d ucrt.def -l ucrt.lib
for part in common exe dll; do clang-19 --target=x86_64-pc-windows-msvc -O1 -c "crt_$part.c" -o "$part.obj"; done
llvm-lib-19 /out:lib/msvcrt.lib common.obj exe.obj dll.obj ucrt.lib
