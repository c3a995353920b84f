#!/bin/sh
# Usage: emulator.sh DIR PYTHON
# Makes DIR/bin/python, an aarch64 Python with Numba under qemu, from Debian's packages and wheels.
# It needs apt and dpkg, but not root, and installs nothing outside DIR.
set -eu
home=$1 python=$2 work=$1/download
mkdir -p "$home/bin" "$work/lists/partial" "$work/archives/partial"
touch "$work/status"
native=$(dpkg --print-architecture)

cat >"$work/apt.conf" <<END
APT::Architecture "arm64";
APT::Architectures { "arm64"; "$native"; };
APT::Sandbox::User "$(id -un)";
Dir::Cache "$work";
Dir::State::Lists "$work/lists";
Dir::State::status "$work/status";
END
fetch() { apt-get -qq -c "$work/apt.conf" "$@"; }

fetch update
fetch install --yes --download-only --no-install-recommends python3 libgomp1 libstdc++6
find "$work/archives" -name '*.deb' -exec dpkg --extract {} "$home/root" ';'
version=$(readlink "$home/root/usr/bin/python3" | sed 's/^python//')

cd "$work"
fetch download "qemu-user-static:$native" "qemu-user:$native"
for package in qemu-user*.deb; do dpkg --extract "$package" qemu; done
for name in qemu-aarch64 qemu-aarch64-static; do  # newer releases moved the static build to the first name
    if [ -f "qemu/usr/bin/$name" ]; then cp -L "qemu/usr/bin/$name" "$home/bin/qemu"; fi
done
cd "$home"

"$python" -m pip install --quiet --only-binary :all: --python-version "$version" \
    --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 \
    --target "lib/python$version/site-packages" numba numpy pytest
echo "home = $home/root/usr/bin" >pyvenv.cfg
rm -r "$work"

# qemu's -0 makes Python see this script as its executable, so its subprocesses are emulated too.
cat >bin/python <<END
#!/bin/sh
exec "$home/bin/qemu" -L "$home/root" -0 "\$0" "$home/root/usr/bin/python$version" "\$@"
END
chmod +x bin/python
