"""How many stacks of PHP are whole and named: in a planted loop, and in a Twig and Parsedown page under FPM."""
import time

import pytest
from harness import require, wait_until
from live.languages import CONFIG, PROGRAMS, holding, now, share, show, steady_stacks, whole
from live.php import SETTINGS, flags, serving

WARM_UP_SECONDS = 2
SAMPLES = 3000


@pytest.mark.parametrize("mode", SETTINGS)
def bench_planted_loop(daemon, report, mode):
    argv = [require("php"), *flags(mode), PROGRAMS / "php/shapes.php", "generator"]
    found = steady_stacks(daemon(config=CONFIG), argv, "spin", samples=SAMPLES // 3)
    right = holding(whole(found), "_start", "{main}", "main", "generator")
    report(f"whole stacks: PHP, planted, {mode}", 100 * share(right, found), "%", at_least=97)


@pytest.mark.parametrize("mode", SETTINGS)
def bench_page_under_fpm(daemon, report, mode):
    d = daemon(config=CONFIG)
    with serving(d, mode, "page.php") as server:
        wait_until(lambda: holding(server.stacks(), "article"), timeout=30)
        time.sleep(WARM_UP_SECONDS)
        since = now(d)
        wait_until(lambda: server.stacks("--since", since).total() >= SAMPLES, timeout=120, interval=2)
        found = server.stacks("--since", since)
    # A stack that has PHP's frames must also have the script's own, which is the outermost.
    right = whole(found) - (holding(found, "php_execute_script", "zend_execute") - holding(found, "{main}"))
    print(show(found - right))
    report(f"whole stacks: PHP under FPM, {mode}", 100 * share(right, found), "%", at_least=97)
