"""Each remedy that profctl gives for missing names is followed to the letter, and works."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import require, run, wait_until
from live.names import CONFIG, FLAGS, assert_mostly, by_build_id, compile_program, samples, spinner, split_debug
from live.names import debug_dir  # noqa: F401

# Each spins, prints a line, and waits for the end of its input.
JAVA = """public class Hot {
    static int n;
    static void plantedLoop() { for (int i = 0; i < 1000000; i++) n = n * 3 + i; }
    public static void main(String[] arguments) throws Exception {
        for (long end = System.nanoTime() + 700000000; System.nanoTime() < end;) plantedLoop();
        System.out.println();
        System.in.read();
    }
}"""
SCRIPT = """function plantedLoop() { let n = 0; for (let i = 0; i < 1e6; i++) n = n * 3 + i | 0; return n }
const used = () => process.cpuUsage().user + process.cpuUsage().system
for (const end = used() + Math.max(4e5, 2 * used()); used() < end;) plantedLoop()  // However slow the start was.
console.log()
process.stdin.resume()"""


@pytest.fixture(scope="module")
def d(module_daemon, debug_dir):
    """Node and the JVM stand for runtimes that profd cannot read."""
    return module_daemon(*FLAGS, config=f"{CONFIG}[symbols]\ndebug_dirs = {debug_dir}\n[runtimes]\nenabled = no\n")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The arguments with which each runtime runs plantedLoop()."""
    folder = tmp_path_factory.mktemp("runtimes")
    (folder / "Hot.java").write_text(JAVA)
    run([require("javac"), "Hot.java"], cwd=folder)
    return {"java": ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Hot::plantedLoop",
                     "-cp", folder, "Hot"],
            "node": ["--no-turbo-inlining", f"--logfile={folder}/v8.log", "--no-logfile-per-isolate", "-e", SCRIPT]}


@pytest.fixture
def start(d, programs):
    """Runs a command up to the end of its spinning."""
    started = []

    def spawn(command, *options):
        started.append(d.spawn([require(command), *options, *programs[command]],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert started[-1].stdout.readline() == "\n"
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.wait()
        Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


def remedy(d, problem, *filters):
    return wait_until(lambda: [row["remedy"] for row in d.json("symbols", *filters)["rows"] if row["problem"] == problem],
                      timeout=30, what=problem)[0]


def await_names(d, process, *flags):
    def share():
        rows = d.json("top", "--pid", process.pid, "--limit", "0", *flags)["rows"]
        return sum(row["children_percent" if flags else "self_percent"]
                   for row in rows if "plantedLoop" in row["symbol"])

    wait_until(lambda: share() > 25)


def wait_for_map(process):
    run(["jcmd", str(process.pid), "Compiler.perfmap"])
    return process


@pytest.mark.timing
def test_each_command_for_a_missing_perf_map_names_the_code(d, start):
    plain = start("java")
    commands = re.findall(r"`(.+?)`", remedy(d, "no-perf-map", "--pid", plain.pid))
    assert [command.split()[0] for command in commands] == ["node", "java", "jcmd"]
    for command in commands[:2]:
        process = start(*shlex.split(command))
        process.communicate()
        await_names(d, process)
    run(shlex.split(commands[2].replace("PID", str(plain.pid))))
    await_names(d, plain)


def hint(d, process, runtime):
    return wait_until(lambda: [notice for notice in d.json("top", "--pid", process.pid)["notices"] if notice.startswith(runtime)],
                      timeout=30, what=f"a hint on {runtime}")[0]


@pytest.mark.timing
def test_the_switches_for_v8s_interpreter_name_its_functions(d, start):
    if "Builtins_InterpreterEntryTrampoline" not in run([require("nm"), require("node")]).stdout:
        pytest.skip("this Node is stripped, as Debian's is, so its interpreter has no name to be known by")
    interpreted = ("--no-opt", "--no-sparkplug")
    (command,) = re.findall(r"'(node .+?)'", hint(d, start("node", *interpreted), "V8"))
    await_names(d, start(*shlex.split(command), *interpreted), "--children")


@pytest.mark.timing
def test_the_switches_for_javas_interpreter_give_compiled_methods_and_their_callers(d, start):
    advice = hint(d, wait_for_map(start("java", "-Xint")), "Java")
    assert "'jcmd PID Compiler.perfmap'" in advice
    process = wait_for_map(start("java", *re.findall(r"-XX:\S+", advice)))
    await_names(d, process)
    assert re.search(r"JavaMain;.*plantedLoop", d.ctl("dump", "--pid", process.pid).stdout)


def test_a_type_and_a_size_name_a_function_in_assembly(d, tmp_path):
    def run_loop(name, label, directives):
        source = f""".section .note.GNU-stack, ""
            .text
            .globl main
            .type main, @function
            main: mov $200000000, %ecx; jmp {label}
            .size main, . - main
            {label}: dec %ecx; jnz {label}; xor %eax, %eax; ret
            {directives}
        """
        d.run([compile_program(tmp_path / name, source, suffix=".s")])

    run_loop("bare", ".Lloop", "")
    assert ".type and a .size" in remedy(d, "no-symbol", "--dso", "bare")
    run_loop("typed", "typed_loop", ".type typed_loop, @function; .size typed_loop, . - typed_loop")
    assert_mostly(samples(d, "--dso", "typed"), "typed_loop")


def test_a_build_id_and_a_debug_package_name_a_stripped_program(d, tmp_path, debug_dir):
    without = spinner(tmp_path / "without", "advised_spin", "-s", "-Wl,--build-id=none")
    d.run([without, "0.05"])
    (flag,) = re.findall(r"link it with (\S+)", remedy(d, "stripped", "--dso", "without"))
    program = spinner(tmp_path / "with", "advised_spin", "-Wl,--build-id=none", f"-Wl,{flag}")
    debug = split_debug(program, tmp_path / "debug")
    d.run([program, "0.05"])
    assert "install its debug package" in remedy(d, "stripped", "--dso", "with")
    run(["install", "-D", "-m", "644", debug, by_build_id(debug_dir, program)])
    assert_mostly(samples(d, "--dso", "with"), "advised_spin")
