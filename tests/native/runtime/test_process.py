"""Threads, fork, signals and memory. Each runs in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

import revdiff

SETUP = """
import os, time, numpy as np, revdiff
x = np.random.default_rng(0).normal(size=400_003)
loss = revdiff.compile("f(a, x): sum(exp(a*x)) + sum(sum(reshape(x[3:], 4000, 100)*a, axis=0)^2)", wrt="a")
curve = revdiff.compile("f(x): sin(x)*x")
def answer():
    return hash((*loss.value_and_grad(0.3, x), *curve.map(x)[1][::1001].tolist()))
"""


def run(script, **environment):
    command = [sys.executable, "-c", SETUP + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_same_bits_on_any_number_of_threads():
    script = """
        f = revdiff.compile("f(t, i, a): sum(sin(t[i]*i)) + sum(cumsum(a @ transpose(a), axis=1)^2)")
        rest = (abs(x) * 100).astype(int), x[:90_000].reshape(30, -1)
        def bits():
            return hash(tuple(np.concatenate(f.grad(x[:999], *rest), axis=None).tolist()))
        print({answer() + bits() for _ in range(10)})"""
    alone = run(script, REVDIFF_THREADS="1")
    assert "," not in alone
    assert run(script) == alone


def test_a_wrong_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("REVDIFF_THREADS", "many")
    with pytest.raises(revdiff.ArgumentError, match="REVDIFF_THREADS"):
        revdiff.compile("f(x): x")(1)


def test_many_python_threads_share_a_function():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        def job(n):
            values, _ = curve.map(x[n:])
            assert revdiff.compile(f"g(x): {n}*x").grad(1.0) == n
            return answer(), np.allclose(values, np.sin(x[n:]) * x[n:])
        with ThreadPoolExecutor(6) as pool:
            assert set(pool.map(job, range(40))) == {(answer(), True)}
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_other_threads_compile_and_run():
    run("""
        import itertools, signal, threading
        expected, stop = answer(), threading.Event()
        def busy():
            for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                revdiff.compile(f"g(x): exp({n}*x)").map(x)
        thread = threading.Thread(target=busy)
        thread.start()
        statuses = []
        for _ in range(8):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(int(answer() != expected or revdiff.compile("h(x): x^3").grad(2) != 12))
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        thread.join()
        assert statuses == [0] * 8, statuses
    """)


def test_ctrl_c_stops_a_long_map():
    run("""
        import signal, threading
        slow = revdiff.compile("f(x): " + "sin(" * 300 + "x" + ")" * 300)
        points, out = np.ones(4_000_000), np.zeros((2, 4_000_000))
        slow.map(points[:9], out=out[:, :9])
        def interrupt_once_started():
            while not out[0, 100]:
                time.sleep(0.001)
            signal.raise_signal(signal.SIGINT)
        threading.Thread(target=interrupt_once_started).start()
        try:
            slow.map(points, out=out)
        except KeyboardInterrupt:
            assert out[0, -1] == 0
            answer()
        else:
            raise AssertionError("not interrupted")
    """)


@pytest.mark.parametrize(
    "call",
    [
        'revdiff.compile("f(x, n): iterate(sin(s*x), s=1, k=1..n)").grad(1.0, count)',
        'revdiff.compile("f(x, n): sum(sum(x*j, j=1..n), k=1..n)").grad(1.0, count)',
        'revdiff.compile("f(x, n): iterate(sin(s*x), s=x, k=1..n)")(np.ones(100), count)',
        'revdiff.compile("f(x, n): iterate(sin(s*x), s=1, k=1..n)").map(x, np.where(x == x[-9], count, 1))',
        'revdiff.evaluate(f"f(x=1): sum(x/k, k=1..{count})")',
        'revdiff.compile("f(n): integral(integral(sin(n*x*y), y=0..1), x=0..1)")(count)',
    ],
)
def test_ctrl_c_stops_a_loop_of_many_steps(call):
    run(f"""
        import signal, threading
        count = 3.0
        {call}
        count = 1e14
        threading.Timer(1.0, signal.raise_signal, [signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt:
            answer()
        else:
            raise AssertionError("not interrupted")
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_steps_take_memory_for_their_states_alone():
    run("""
        def peak():
            return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) * 1024
        def f(w, steps):
            step = lambda s, _: (np.sin(s * w[0] + w[1]) * np.cos(w[2:].sum() * s), None)
            return revdiff.scan(step, 0.1, length=steps)[0]
        g = revdiff.compile(f, wrt="w")
        g.value_and_grad(np.ones(9), 2000)
        before = peak()
        g(np.ones(9), 2_000_000)
        assert peak() - before < 6_000_000, peak() - before
        g.value_and_grad(np.ones(9), 2_000_000)
        assert peak() - before < 6_000_000 + 2_000_000 * 8, peak() - before
    """)


def test_idle_workers_sleep():
    run("""
        answer()
        time.sleep(0.3)
        before = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - before < 0.03
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dropped_functions_and_results_leave_memory_flat():
    run("""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
        def cycle(count):
            for n in range(count):
                f = revdiff.compile(f"g(x, y): {n}*x*y")
                for _ in range(200):
                    f.value_and_grad(1.5, 2)
        cycle(150)
        before = resident()
        cycle(450)
        assert resident() - before < 2_000_000, resident() - before
        for n in range(20, 40):
            curve.map(np.ones(n * 100_000))
        assert resident() - before < 400_000_000
    """)
