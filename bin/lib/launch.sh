# Sourced by the scripts in bin/, with $root set. Finds or installs Python, and hands over to it.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/factoryops/tools"
[ ! -d "$tools/bin" ] || PATH="$tools/bin:$PATH"

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -I -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
            return
    done
    return 1
}

install_python() {
    echo "factoryops: Python 3.11 or later, with venv, is missing." >&2
    if command -v apt-get >/dev/null && { [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null; }; then
        sudo=$([ "$(id -u)" = 0 ] || echo "sudo -n")
        echo "factoryops: installing python3-venv with apt." >&2
        $sudo apt-get update -qq >&2
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv >&2
        find_python && return
    fi
    if command -v brew >/dev/null; then
        echo "factoryops: installing python@3.13 with Homebrew." >&2
        brew install python@3.13 >&2
        find_python && return
    fi
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "factoryops: installing python from conda-forge into $tools." >&2
        verb=$([ -d "$tools/conda-meta" ] && echo install || echo create)
        "$conda" "$verb" -y -q -p "$tools" --override-channels -c conda-forge python=3.13 >&2
        PATH="$tools/bin:$PATH"
        find_python && return
    fi
    if command -v apt-get >/dev/null; then
        echo "factoryops: run this, then try again: sudo apt-get install python3-venv" >&2
    else
        echo "factoryops: run this, then try again: brew install python@3.13" >&2
    fi
    exit 2
}

launch() {
    find_python || install_python
    export PATH
    exec "$python" -I "$root/bin/lib/launch.py" "$tools" "$@"
}
