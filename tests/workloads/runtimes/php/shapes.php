<?php
// Loops with known stacks. Usage: shapes.php SHAPE [SECONDS]

function spin(int $rounds): int
{
    $total = 0;
    for ($number = 0; $number < $rounds; $number++) { // line: loop
        $total = ($total * 31 + $number) % 1000003; // line: body
    }
    return $total;
}

class Cart
{
    public function total(int $rounds): int
    {
        return spin(3 * $rounds); // line: heavy call
    }

    public static function tax(int $rounds): int
    {
        return spin($rounds);
    }

    public function __call(string $name, array $arguments): int
    {
        return spin(30000);
    }
}

// Its length varies, so that on no machine does it keep in step with the samples.
function split(): void
{
    $rounds = mt_rand(15000, 45000);
    (new Cart())->total($rounds);
    Cart::tax($rounds);
}

function größe(): void
{
    spin(30000);
}

function names(): void
{
    größe();
}

function magic(): void
{
    (new Cart())->missing();
}

function anonymous(): void
{
    $object = new class {
        public function run(): void
        {
            spin(300000);
        }
    };
    (fn () => $object->run())(); // line: closure
}

function evaluated(): void
{
    eval('spin(300000);'); // line: eval
}

function numbers(): Generator
{
    for ($i = 0; $i < 10; $i++) {
        yield spin(20000);
    }
}

function middle(): Generator
{
    yield from numbers();
}

function outer(): Generator
{
    yield from middle();
}

function generator(): void
{
    iterator_to_array(outer());
}

function in_fiber(): void
{
    Fiber::suspend(spin(300000));
    spin(300000);
}

function fiber(): void
{
    $fiber = new Fiber('in_fiber');
    $fiber->start();
    $fiber->resume();
}

function compare(int $left, int $right): int
{
    spin(5000);
    return $left <=> $right;
}

function callback(): void
{
    $items = range(30, 1);
    usort($items, 'compare');
}

function nothing(int $item): void
{
}

// Most of its time goes to entering and leaving the interpreter's loop.
function short_callbacks(): void
{
    array_map('nothing', range(1, 10000));
}

function extension(): void
{
    openssl_pbkdf2('password', 'salt', 32, 20000);
}

function regex(): void
{
    preg_match('/(a|aa)+$/', str_repeat('a', 22) . 'b', $groups);
}

function collector(): void
{
    static $heap;
    $heap ??= (object) ['items' => array_map(fn () => new stdClass(), range(1, 100000))];
    $root = $heap;
    unset($root);
    gc_collect_cycles();
}

function recurse(int $depth): int
{
    return $depth ? recurse($depth - 1) + 1 : spin(200000);
}

function deep(): void
{
    recurse(60);
}

function sleeper(): void
{
    sleep(1000);
}

function blocked(): void
{
    for ($end = microtime(true) + 0.3; microtime(true) < $end;) {
        spin(10000);
    }
    array_map(fn () => sleeper(), [1]);
}

function main(string $shape, float $seconds): void
{
    for ($end = microtime(true) + $seconds; microtime(true) < $end;) {
        $shape();
    }
}

main($argv[1], $argv[2] ?? INF);
