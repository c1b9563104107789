# Unpacks Debian 13's Wine 10 into the current folder, and makes a prefix there.
# Debian 12's own Wine 8 crashes a debugged process at its first C++ throw.
set -euo pipefail
dir=$PWD
lib64=$dir/usr/lib/x86_64-linux-gnu lib32=$dir/usr/lib/i386-linux-gnu bin=$dir/usr/lib/wine

# Wine loads a DLL from its own folders only if this mark follows the DOS header.
mark_builtin() {
  head -c 64 "$1"
  printf 'Wine builtin DLL\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'
  tail -c +97 "$1"
}

# Points Wine at this folder, and at the newer C library in it.
relocate() {
  local patchelf=("$lib64/ld-linux-x86-64.so.2" --library-path "$lib64" usr/bin/patchelf --force-rpath)
  for exe in wine64 wineserver64; do
    "${patchelf[@]}" --set-interpreter "$lib64/ld-linux-x86-64.so.2" --set-rpath "$lib64:$lib64/wine/x86_64-unix" "$bin/$exe"
  done
  "${patchelf[@]}" --set-interpreter "$lib32/ld-linux.so.2" --set-rpath "$lib32:$lib32/wine/i386-unix" "$bin/wine"
  sed -i "s|=/usr/lib/wine|=$bin|" "$bin/wineserver"
  ln -s . usr/share/wine/wine # The server looks for its tables one folder too deep.
  mark_builtin usr/x86_64-w64-mingw32/lib/zlib1.dll >"$lib64/wine/x86_64-windows/zlib1.dll"
  mark_builtin usr/i686-w64-mingw32/lib/zlib1.dll >"$lib32/wine/i386-windows/zlib1.dll"
  ln -sf "$lib32"/wine/i386-windows/* "$lib64/wine/i386-windows/"
  ln -sf "$lib64"/wine/x86_64-windows/* "$lib32/wine/x86_64-windows/"
}

make_prefix() {
  export WINESERVER=$bin/wineserver64 WINEPREFIX=$dir/prefix WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml=
  unset DISPLAY WAYLAND_DISPLAY
  "$bin/wine64" wineboot -i
  # A program that crashes must end at once, not wait in Wine's debugger.
  "$bin/wine64" reg add 'HKCU\Software\Wine\DllOverrides' /v winedbg.exe /d '' /f
  "$WINESERVER" -w
}

bash debian13.sh wine wine64 libwine libc6 libunwind8 libgcc-s1 liblzma5 patchelf libz-mingw-w64 \
  wine32:i386 libwine:i386 libc6:i386 libgcc-s1:i386
relocate
make_prefix
