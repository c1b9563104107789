# Unpacks Debian 13's lcov 2 into the current folder. It checks much that Debian 12's lcov 1.16 lets pass.
set -euo pipefail
bash debian13.sh lcov

# Its programs look for their module and their settings where the package would have put them.
mkdir bin
for program in lcov genhtml; do
  printf '#!/bin/bash\nPERL5LIB=%q LCOV_HOME=%q exec %q "$@"\n' "$PWD/usr/lib/lcov" "$PWD" "$PWD/usr/bin/$program" >bin/$program
  chmod +x bin/$program
done
