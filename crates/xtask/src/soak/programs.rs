//! Programs from Debian. Each waits for standard input or for a client, which leaves time to attach.

pub const PACKAGES: &[&str] = &[
    "g++",
    "clang-19",
    "make",
    "git",
    "perl",
    "python3",
    "gawk",
    "jq",
    "xz-utils",
    "luajit",
    "fzf",
    "sqlite3",
    "redis-server",
    "curl",
    "valgrind",
    "libc6-dbg",
];

pub struct Program {
    pub name: &'static str,
    /// `PORT` stands for a free port on loopback, here and in `client`.
    pub command: &'static [&'static str],
    pub input: &'static str,
    /// For a server: part of the line that says it is ready, and a shell command that uses it and makes it end.
    pub client: Option<(&'static str, &'static str)>,
    /// Whether valgrind can tell what it loses: it sees only the C library's allocator, and slows a compiler too much.
    pub suits_valgrind: bool,
}

const fn filter(name: &'static str, command: &'static [&'static str], input: &'static str) -> Program {
    Program { name, command, input, client: None, suits_valgrind: true }
}

impl Program {
    const fn without_valgrind(self) -> Program {
        Program { suits_valgrind: false, ..self }
    }

    const fn serving(self, ready: &'static str, client: &'static str) -> Program {
        Program { client: Some((ready, client)), ..self }
    }
}

const WORDS: &str = "pear 3\napple 10\nfig 7\napple 1\nquince 22\n";
const SHELL: &str = r#"trap 'echo caught' USR1; kill -USR1 $$
for i in 1 2 3; do (echo "$i" | tr 1-3 a-c) & wait; done; echo "$(expr 6 \* 7)"; exit 3"#;
const C: &str = "int sum(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }";
const PYTHON: &str = "import json, subprocess, threading, sqlite3
threads = [threading.Thread(target=json.dumps, args=[list(range(9999))]) for _ in range(4)]
[t.start() for t in threads]; [t.join() for t in threads]
print(subprocess.check_output(['echo', 'child']), sqlite3.connect(':memory:').execute('select 6 * 7').fetchall())";
const WEB_SERVER: &str = "from http.server import *
server = HTTPServer(('127.0.0.1', PORT), SimpleHTTPRequestHandler)
print('listening', flush=True)
server.handle_request()";

#[rustfmt::skip]
pub const PROGRAMS: &[Program] = &[
    filter("bash", &["bash"], SHELL),
    filter("dash", &["dash"], SHELL),
    filter("perl", &["perl"], r#"use POSIX; my %h = map { $_ => $_ x 3 } 1..9999; fork ? wait : _exit(0); print scalar(keys %h), "\n";"#),
    filter("python", &["/usr/bin/python3", "-"], PYTHON),
    filter("gawk", &["gawk", "{ sum[$1] += $2 } END { n = asorti(sum, k); for (i = 1; i <= n; i++) print k[i], sum[k[i]] }"], WORDS),
    filter("luajit", &["luajit", "-"], "local t = {} for i = 1, 3e5 do t[i % 999] = tostring(i * i) end print(#t, jit.status() and 'jit')"),
    filter("gcc", &["gcc", "-O2", "-S", "-x", "c", "-o", "-", "-"], C),
    filter("clang", &["clang-19", "-O2", "-S", "-x", "c", "-o", "-", "-"], C).without_valgrind(),
    filter("make", &["make", "-s", "-j2", "-f", "-"], "all: a b\n\t@echo $^\na b:\n\t@touch $@\n"),
    filter("git", &["/usr/bin/git", "hash-object", "--stdin"], WORDS),
    filter("sort", &["sort", "-k2n"], WORDS),
    filter("sed", &["sed", "-E", r"s/(\w+) ([0-9]+)/\2 \U\1/"], WORDS),
    filter("xz", &["xz", "--threads=2", "--block-size=16"], WORDS),
    filter("jq", &["jq", "-c", "group_by(. % 3) | map(add)"], "[1, 2, 3, 4, 5, 6, 7]"),
    filter("sqlite3", &["/usr/bin/sqlite3"], include_str!("../../../tapline/tests/programs/real/tour.sql")),
    // Written in Go.
    filter("fzf", &["fzf", "--filter", "ape"], WORDS).without_valgrind(),
    filter("redis", &["redis-server", "--bind", "127.0.0.1", "--port", "PORT", "--save", ""], "")
        .serving("Ready to accept", "printf 'rpush l a b c\\nsort l alpha desc\\neval \"return 42\" 0\\nshutdown\\n' | redis-cli -p PORT")
        .without_valgrind(),
    filter("http-server", &["/usr/bin/python3", "-c", WEB_SERVER], "")
        .serving("listening", "curl -s --noproxy '*' http://127.0.0.1:PORT/missing"),
];
