# Unpacks the named packages of Debian 13 into the current folder, without their dependencies. The system's own
# package lists stay as they are.
set -euo pipefail
dir=$PWD keyring=/usr/share/keyrings/debian-archive-keyring.gpg
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
mkdir -p apt/{lists/partial,cache,debs}
echo "deb [arch=amd64,i386 signed-by=$keyring] $mirror trixie main" >apt/sources.list
apt=(apt-get -qq -o Dir::State::lists="$dir/apt/lists" -o Dir::Cache="$dir/apt/cache"
  -o Dir::Etc::sourcelist="$dir/apt/sources.list" -o Dir::Etc::sourceparts=/nonexistent
  -o Dir::State::status=/dev/null -o APT::Architectures::=amd64 -o APT::Architectures::=i386)
"${apt[@]}" update
(cd apt/debs && "${apt[@]}" download "$@")
for deb in apt/debs/*.deb; do dpkg -x "$deb" .; done
rm -rf apt
