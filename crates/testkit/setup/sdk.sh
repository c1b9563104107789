# Makes the current folder stand in for MSVC's tools and the Windows SDK: clang, lld, MinGW's headers and import
# libraries, and crt_*.c for the start-up objects.
set -euo pipefail
mingw=/usr/x86_64-w64-mingw32/lib
mkdir bin lib
ln -s "$(command -v lld-link-19)" bin/link.exe
# The last --target wins. MinGW's headers need its own, whose calling convention is Microsoft's.
printf '%s\n' '#!/bin/sh' 'exec clang-19 "$@" --target=x86_64-w64-mingw32 -D_UCRT -D__USE_MINGW_ANSI_STDIO=0' >bin/mingw-cc
chmod +x bin/mingw-cc
for name in advapi32 bcrypt cfgmgr32 crypt32 dbghelp gdi32 kernel32 msimg32 ncrypt ntdll ole32 opengl32 psapi secur32 \
  shell32 synchronization user32 userenv winhttp winspool ws2_32; do
  ln -s "$mingw/lib$name.a" "lib/$name.lib"
done

{
  printf '%s\n' 'LIBRARY ucrtbase.dll' EXPORTS
  llvm-nm-19 "$mingw/libucrtbase.a" | sed -n 's/.* I __imp_\([A-Za-z0-9_]*\)$/\1/p' | sort -u
} >ucrt.def
llvm-dlltool-19 -m i386:x86-64 -d ucrt.def -l ucrt.lib
for part in common exe dll; do clang-19 --target=x86_64-pc-windows-msvc -O1 -fno-builtin -c "crt_$part.c" -o "$part.obj"; done
llvm-lib-19 /out:lib/msvcrt.lib common.obj exe.obj dll.obj ucrt.lib
