// node shapes.js SHAPE [SECONDS]: spends its time in one known way. Tests find lines by their comments.
"use strict";
const { Worker, isMainThread } = require("worker_threads");

function spin(count) { // line: start of spin
  let n = 0;
  for (let i = 0; i < count; i++) n = (n * 31 + i) & 0xffff; // line: spin
  return n;
}

class Cart {
  total() {
    return spin(30000) + 1; // line: total
  }

  tax() {
    return spin(10000) + 1;
  }
}

function Till() {}
Till.prototype.open = function () {
  return spin(30000) + 1;
};

class Order {
  constructor() {
    this.sum = Order.größe();
  }

  static größe() {
    return new Till().open() + 1;
  }
}

function recurse(depth) {
  return (depth ? recurse(depth - 1) : spin(300000)) + 1;
}

function* numbers() {
  for (;;) yield spin(30000);
}

async function handler() {
  await null;
  return spin(300000) + 1;
}

function compare(a, b) {
  spin(10000);
  return a - b;
}

function sleeper() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

// Its frames fill many pages, and are too large to share a chunk of the stack with each other.
function descend(depth, ...padding) {
  return depth ? descend(depth - 1, ...Array(70 + depth).fill(0)) + 1 : sleeper();
}

// The objects have many layouts, so each read calls a builtin that has no frame.
function lookUp() {
  let sum = 0;
  for (let i = 0; i < 10000; i++) sum += varied[i & 15].price;
  return sum;
}

function underEven() {
  return spin(300000) + 1;
}

function underOdd() {
  return spin(300000) + 1;
}

// A function with one loop that counts its argument down.
const WASM = "0061736d0100000001050160017f0003020100070801046c6f6f7000000a10010e000340200041016b22000d000b0b";
const text = JSON.stringify(Array.from({ length: 2000 }, (_, id) => ({ id, name: `item ${id}` })));
const tiny = [(n) => n + 1, (n) => n + 2, (n) => n + 3, (n) => n + 4, (n) => n + 5];
const varied = Array.from({ length: 16 }, (_, id) => ({ [`key${id}`]: id, price: id }));
const cart = new Cart();
let made = 0;
let kept;

const shapes = {
  split() {
    const total = cart.total(); // line: split
    return total + cart.tax();
  },
  names() {
    return new Order();
  },
  deep() {
    return recurse(300) + 1;
  },
  generator() {
    kept ??= numbers();
    return kept.next().value;
  },
  callback() {
    return [5, 3, 8, 1, 9, 2].sort(compare).length;
  },
  lookups() {
    return lookUp() + 1;
  },
  asleep() {
    descend(150);
  },
  json() {
    return JSON.parse(text).length;
  },
  regex() {
    return /^(a+)+b/.test("a".repeat(18));
  },
  collector() {
    globalThis.gc();
  },
  wasm() {
    kept ??= new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM, "hex"))).exports;
    kept.loop(1000000);
  },
  calls() {
    let n = 0;
    for (let i = 0; i < 100000; i++) n = dispatch(i, n);
    return n;
  },
  replaced() {
    const [name, under] = made++ % 2 ? ["odd", underOdd] : ["even", underEven];
    new Function("under", `return function ${name}() { return under() + ${made}; }`)(under)();
    if (made % 50 === 0) globalThis.gc();
  },
};

// Its callees are too many to be inlined, and spend most of their time without a frame.
function dispatch(i, n) {
  return tiny[i % tiny.length](n) & 0xffff;
}

function main(shape, seconds) {
  for (const end = Date.now() + 1000 * seconds; Date.now() < end; ) shapes[shape]();
}

async function serve() {
  for (;;) await handler();
}

function worker() {
  main("split", Infinity);
}

const [shape, seconds = Infinity] = process.argv.slice(2);
if (!isMainThread) {
  worker();
} else if (shape === "threads") {
  new Worker(__filename).on("online", function online() {
    sleeper();
  });
} else if (shape === "promises") {
  serve();
} else {
  main(shape, seconds);
}
